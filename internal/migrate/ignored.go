package migrate

// ignoreRest lists the options under a prefix that nothing has taken. Connect passes over an option
// that its owner does not define, so every one that it does define must have been dealt with.
func (t *translation) ignoreRest(prefix string) {
	for _, option := range t.leftOf(prefix, "*") {
		t.take(option)
		t.Ignored = append(t.Ignored, Remark{option, "there is no such option"})
	}
}
