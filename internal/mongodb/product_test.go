package mongodb

import (
	"fmt"
	"strings"
	"testing"
)

func TestOtherProductsAreKnownByTheirHostNames(t *testing.T) {
	for uri, want := range map[string]string{
		"mongodb://u:secret@a.cluster-x.us-east-1.docdb.amazonaws.com:27017/?tls=true": amazonDocumentDB,
		"mongodb://localhost,A.US-EAST-1.DOCDB-ELASTIC.AMAZONAWS.COM":                  amazonDocumentDB,
		"mongodb://a.cluster-x.docdb.cn-north-1.amazonaws.com.cn:27017":                amazonDocumentDB,
		"mongodb://a:secret==@a.mongo.cosmos.azure.com:10255/?ssl=true&appName=@a@":    azureCosmosDB,
		"mongodb+srv://u:secret@a.mongocluster.cosmos.azure.com/":                      azureCosmosDB,
		"mongodb://ec2-1.compute.amazonaws.com/?appName=a.docdb.amazonaws.com":         "",
		"mongodb://a.docdb.amazonaws.com:secret@localhost":                             "",
		"localhost": "",
	} {
		err := refuseByHost("MONGO_URI", uri)
		if text := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(text, want) || strings.Contains(text, "secret") {
			t.Errorf("%s: got %v, want %q", uri, err, want)
		}
	}
}
