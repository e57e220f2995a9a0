package mongodb

import (
	"strings"
	"testing"

	"tailrace/internal/setting"
)

func TestLoginNeedsNoPercentEncoding(t *testing.T) {
	const username, password = "a@b", "p w/+:?#%$1"
	for _, uri := range []string{"mongodb://a,b:2", "mongodb://old:login@a,b:2/?appName=x@y", "mongodb://a,b:2/shop"} {
		uri, err := Settings{URI: setting.Secret(uri), Username: username, Password: password}.uri()
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := Options("MONGO_URI", uri, "")
		if err != nil || parsed.Auth.Username != username || parsed.Auth.Password != password || strings.Join(parsed.Hosts, ",") != "a,b:2" {
			t.Errorf("%s gives %+v, %v", uri, parsed, err)
		}
	}
	if err := (Settings{Password: password}).Validate(); !setting.IsError(err) {
		t.Errorf("a password without a user gives %v", err)
	}
}
