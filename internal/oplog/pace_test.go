package oplog

import (
	"testing"
	"time"
)

func TestTriesThatGainNothingBecomeRareUntilOneDoes(t *testing.T) {
	var p pace
	triesIn := func(batches, bytes int) (tries int) {
		for range batches {
			if p.due(time.Now()) {
				tries++
				p.tried(bytes)
			}
		}
		return tries
	}
	if tries := triesIn(1000, worthwhileBytes-1); tries > 25 {
		t.Errorf("%d of 1,000 batches were followed by a try that failed", tries)
	}
	if tries := triesIn(1000, worthwhileBytes); tries < 1000-mostSkipped {
		t.Errorf("only %d of 1,000 batches were followed by a try that succeeded", tries)
	}
}
