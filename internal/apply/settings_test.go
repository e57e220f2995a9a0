package apply

import (
	"encoding"
	"strings"
	"testing"

	"tailrace/internal/change"
	"tailrace/internal/setting"
)

func TestARenameGivesTheNameThatWasAskedFor(t *testing.T) {
	var renames Renames
	if err := renames.UnmarshalText([]byte(" shop.* = copy.* ,\r\nshop.orders=copy.sales, tenant_*.log_*=t*.$1*,")); err == nil {
		t.Fatal("a $ is no part of a name")
	}
	if err := renames.UnmarshalText([]byte(" shop.* = copy.* ,\r\nshop.orders=copy.sales, tenant_*.log_*=t*.old.*,")); err != nil {
		t.Fatal(err)
	}
	for from, want := range map[string]string{"shop.a.b": "copy.a.b", "shop.orders": "copy.sales", "tenant_7.log_x": "t7.old.x", "other.x": "other.x"} {
		if name, _ := change.ParseNamespace(from); renames.Of(name).String() != want {
			t.Errorf("%s becomes %s, want %s", from, renames.Of(name), want)
		}
	}
}

func TestABadSettingIsRefused(t *testing.T) {
	for _, bad := range []struct {
		into       encoding.TextUnmarshaler
		text, want string
	}{
		{new(Renames), "shop.*", "not a rename"},
		{new(Renames), "shop.*=copy.all", "both sides"},
		{new(Renames), "shop.*=admin.*", "internal"},
		{new(Topics), "shop.[a-z]", "not a topic"},
		{new(RecordIDs), "shop.orders:12", "topic:partition:offset"},
		{new(Existing), "yes", "refuse, replace, keep"},
	} {
		if err := bad.into.UnmarshalText([]byte(bad.text)); err == nil || !strings.Contains(err.Error(), bad.want) {
			t.Errorf("%s: %v, want %q", bad.text, err, bad.want)
		}
	}
	for uri, want := range map[string]string{"": "required", "mongodb://u:s3cret/x@h": "not a URI", "mongodb://h/?readPreference=secondary": "primary"} {
		_, err := Settings{URI: setting.Secret(uri)}.Connect("")
		if !setting.IsError(err) || !strings.Contains(err.Error(), "APPLY_URI") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v, want %q", uri, err, want)
		}
	}
}
