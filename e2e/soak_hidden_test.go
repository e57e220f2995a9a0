//go:build e2e

package e2e

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// soakSecret is the value of a field that a rule masks in private_users, and no rule in private_people.
const soakSecret = "a secret address"

// maskSettings give those two collections topics that apply does not read.
func (s *soak) maskSettings() []string {
	return []string{"RULE_PRIVATE_MATCH=" + s.NS("private*"), "RULE_PRIVATE_TOPIC=private.{name}.{collection}",
		"RULE_PII_MATCH=" + s.NS("private_users"), "RULE_PII_FIELDS_MASK=email"}
}

func (s *soak) scene() scene { return scene{s.Scenario, s.t} }

// renameMasked takes a masked collection to a watched name without masks, by way of one that is not watched.
func (s *soak) renameMasked() {
	stopover := soakPick(s, []string{s.NS("unwatched"), s.DB.Name() + "b.unwatched"})
	s.note("rename private_users onto private_people by way of %s", stopover)
	s.scene().put("private_users", bson.M{"email": soakSecret})
	s.scene().rename(s.NS("private_users"), stopover)
	s.scene().rename(stopover, s.NS("private_people"))
}

// startUnmasked starts an instance whose settings lack the mask. It must never publish.
func (s *soak) startUnmasked() {
	s.note("start an instance without the mask")
	s.scene().put("private_users", bson.M{"email": soakSecret})
	s.unmasked = append(s.unmasked, s.Start("RULE_PII_MATCH", "RULE_PII_FIELDS_MASK"))
}

// checkGuards needs an instance that is ready.
func (s *soak) checkGuards() {
	for _, instance := range s.unmasked {
		s.Crash(instance)
	}
	s.unmasked = nil
	s.scene().holdsNo(soakSecret, "private."+s.Name+".private_users", "private."+s.Name+".private_people")

	namesake := newScene(s.t, harness.OnKafka(s.Brokers))
	namesake.Set("NAME=" + s.Name)
	namesake.exits(namesake.Command("run"), 2, "another connector")
}
