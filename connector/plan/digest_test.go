package plan_test

import "testing"

func TestRecordDigestChangesOnlyWithTheRecords(t *testing.T) {
	const base, stored = "WATCH=a.b FORMAT=document FIELDS_MASK=a,b ", "afc45968c6e55f80"
	for change, differs := range map[string]bool{
		"": false, "FIELDS_MASK=b,a,": false, "FORMAT=Document": false, "TOPIC_PARTITIONS=2": false, "FIELDS_UNMASK=c": false,
		"KEY=plain": true, "ENCODING=bson": true, "FIELDS_MASK=a": true, "MASK_KEY=k": true, `PIPELINE={"$match":{"fullDocument.a":1}}`: true,
	} {
		if digest := validSettings(t, base+change).Profiles[0].RecordDigest(); (digest != stored) != differs {
			t.Errorf("with %q the digest is %s", change, digest)
		}
	}
	if validSettings(t, base+"MASK_KEY=k").Profiles[0].RecordDigest() == validSettings(t, base+"MASK_KEY=l").Profiles[0].RecordDigest() {
		t.Error("two mask keys give one digest")
	}
}
