package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestPipelineThatCopiesAHiddenFieldIsRefused(t *testing.T) {
	for pipeline, copied := range map[string]string{
		`{"$set":{"contact":"$fullDocument.user.email"}}`:                                                          "contact",
		`{"$set":{"fullDocument":{"owner":"$fullDocument.user"}}}`:                                                 "fullDocument.owner.email",
		`{"$project":{"documentKey":1,"delta":"$updateDescription"}}`:                                              "delta.updatedFields.user.email",
		`{"$replaceWith":{"$mergeObjects":["$fullDocument","$$ROOT"]}}`:                                            "user.email",
		`{"$replaceRoot":{"newRoot":{"$mergeObjects":["$$ROOT",{"original":"$$ROOT"}]}}}`:                          "original.fullDocument.user.email",
		`{"$set":{"a":{"$switch":{"branches":[{"case":true,"then":["$fullDocument"]}]}}}}`:                         "a.user.email",
		`{"$set":{"fullDocument":{"$ifNull":["$fullDocument","$fullDocumentBeforeChange"]}}}`:                      "",
		`{"$set":{"fullDocument.login":"$fullDocument.user.email","name":"$fullDocument.user.name"}}`:              "",
		`{"$set":{"has":{"$cond":["$fullDocument.user.email",1,0]},"n":{"$strLenCP":"$fullDocument.user.email"}}}`: "",
		`{"$match":{"$expr":"$fullDocument.user.email"}}`:                                                          "",
	} {
		_, err := Load([]string{"TAILRACE_WATCH=shop.users", "TAILRACE_FIELDS_EXCLUDE=user.email", "TAILRACE_FIELDS_MASK=login", "TAILRACE_PIPELINE=" + pipeline})
		if refused := strings.Contains(fmt.Sprint(err), " to "+copied+","); copied == "" && err != nil || copied != "" && !refused {
			t.Errorf("%s: %v", pipeline, err)
		}
	}
}
