package source

import "testing"

func TestStageThatNamesAnEventsIdentityToChangeItIsRefused(t *testing.T) {
	for text, refused := range map[string]bool{
		`{"$set":{"ns":{"coll":{"$ifNull":["$fullDocument.kind","$ns.coll"]}}}}`:        true,
		`{"$addFields":{"documentKey._id":{"$ifNull":["$fullDocument.k","$_id.row"]}}}`: true,
		`{"$project":{"documentKey":1,"operationType":"$fullDocument.op"}}`:             true,
		`{"$set":{"to":1}}`:                       true,
		`{"$unset":["lsid","to"]}`:                true,
		`{"$project":{"operationDescription":0}}`: true,
		`{"$project":{"ns":"$ns","documentKey._id":1,"fullDocument.to":"$ns.coll"}}`: false,
		`[{"$match":{"ns.coll":"orders"}},{"$set":{"nsName":"$ns.coll"}}]`:           false,
	} {
		if err := pipelineOf(t, text).CheckIdentity(); (err != nil) != refused {
			t.Errorf("%s: %v", text, err)
		}
	}
}
