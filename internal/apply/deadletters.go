package apply

import "fmt"

// lacksDeadLetter reports whether the bridge has left out a change that no later drop or snapshot makes up for.
func (c *collection) lacksDeadLetter() bool { return c.DeadLetter > max(c.Cutoff, c.Snapshot.Began) }

func deadLetterRemedy(c *collection) string {
	return fmt.Sprintf("a change of %s is a dead letter: see `tailrace dead-letters` at the source, fix the cause, and run `tailrace snapshot %s` there",
		c.Source, c.Source.ShellWord())
}

// checkDeadLetters returns an error if the target may differ from the source for one.
func checkDeadLetters(collections []*collection) error {
	for _, c := range collections {
		if c.lacksDeadLetter() {
			return fmt.Errorf("the target has caught up, but %s", deadLetterRemedy(c))
		}
	}
	return nil
}
