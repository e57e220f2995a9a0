package change

import (
	"os/exec"
	"testing"
)

func TestShellReadsANamespaceAsOneWord(t *testing.T) {
	for _, collection := range []string{"orders", "a b", "it's", "a;echo b", "`echo b`", "*", "line\n", `back\slash"`} {
		name := Namespace{Database: "shop", Collection: collection}
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+name.ShellWord()).Output()
		if err != nil || string(got) != "["+name.String()+"]" {
			t.Errorf("%s is read as %s, %v", name.ShellWord(), got, err)
		}
	}
	if word := (Namespace{Database: "shop", Collection: "orders"}).ShellWord(); word != "shop.orders" {
		t.Errorf("a plain name becomes %s", word)
	}
}
