//go:build e2e

package e2e

// intrude starts a second connector whose snapshot, of no documents, would empty the document topics.
func (s *soak) intrude() {
	if s.dead != nil {
		return
	}
	s.note("start a second connector on the document topics")
	intruder := s.Start("NAME="+s.Name+"intruder", "TOPIC={name}.{collection}", "SNAPSHOT=never", "RULE_FOLDED_TOPIC={db}.{collection}",
		"RULE_FOLDED_SNAPSHOT=initial", `RULE_FOLDED_PIPELINE={"$match":{"fullDocument.v":-1}}`)
	intruder.AwaitLog("belongs to the connector " + s.Name + ",")
	intruder.Stop()
}
