package format

// HeaderApply is on the records that `tailrace apply` could read, and whose changes may be incomplete or out of order.
// It names the bridge's setting that makes them so, for an apply that does not hear of it from the audit topic.
const HeaderApply = "tailrace.apply"

// OnlyDeadLetters is the value of HeaderApply where the audit topic reports each change that is missing.
const OnlyDeadLetters = "TAILRACE_DEAD_LETTER_TOPIC"
