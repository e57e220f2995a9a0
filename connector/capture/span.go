package capture

// span keeps checkpoints out of a MongoDB transaction, or out of several that
// overlap. In exactly-once, Kafka's transactions end only at a checkpoint.
type span struct {
	limit int // bytes of records up to which it does so; 0 for not at all

	open    bool
	bytes   int  // of its records so far
	flushed bool // a record set has gone without a checkpoint
}

// holds reports whether there must be no checkpoint now.
func (s *span) holds() bool { return s.open && s.bytes < s.limit }

// end returns whether a record set has gone without a checkpoint.
func (s *span) end() (flushed bool) {
	flushed = s.flushed
	*s = span{limit: s.limit}
	return flushed
}
