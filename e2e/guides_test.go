//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^```(.*?)\n(.*?)^```$")
	mongoshCall  = regexp.MustCompile(`^(?:db|tx)\.(?:(\w+)\.)?(\w+)\((.*)\);?$`)
	exampleName  = regexp.MustCompile(`\bshop\b`)
	columnBreak  = regexp.MustCompile(`  +`)
	statedStatus = regexp.MustCompile(`# exits (\d)`)
)

// TestGuidesWorkAsWritten follows the tutorial and each page of docs/guides, block by block.
//
//	sh               assignments and tailrace commands, one a line; "run" stays up until the next one,
//	                 or until "# Press Ctrl-C"; "go run ./examples/NAME" starts a consumer
//	sh setup         not run: what the scenario does itself, such as starting servers
//	yaml file=NAME   saves a file, which commands can name; a "run" with another file leaves the last one up
//	js               mongosh calls with arguments in JSON, one a line
//	text output      lines that the last command prints
//	text consumer    the next lines that the consumer prints
//	text topic=NAME  all of a topic's records, each as columns: its key, its value, name=value of headers
//
// "…" stands for any text, and the word "shop" becomes the scenario's own name.
func TestGuidesWorkAsWritten(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/guides/*.md")
	harness.Must(t, err)
	for _, page := range append(pages, "../docs/tutorial.md") {
		t.Run(strings.TrimSuffix(filepath.Base(page), ".md"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(page)
			harness.Must(t, err)
			g := &guideReader{s: newScene(t), folder: t.TempDir() + "/"}
			g.variables = []string{"PATH=" + os.Getenv("PATH"), "TAILRACE_KAFKA_BROKERS=" + g.s.Brokers[0]}
			g.s.Set("TOPIC_PARTITIONS=1")
			g.follow(exampleName.ReplaceAllString(string(text), g.s.Name))
		})
	}
}

// guideReader does what a guide says.
type guideReader struct {
	s         scene
	variables []string // of the shell
	bridge    *harness.Bridge
	folder    string   // of the files that the page has saved
	runsWith  string   // the arguments of the bridge
	command   []string // the arguments of the last one
	printed   string
	consumer  *stack.Process
	consumed  string // all that the page has shown of its output
}

func (g *guideReader) follow(page string) {
	checks := 0
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		kind, lines := block[1], strings.Split(strings.TrimSpace(strings.ReplaceAll(block[2], "\\\n", "")), "\n")
		switch topic, isTopic := strings.CutPrefix(kind, "text topic="); {
		case kind == "sh":
			for _, line := range lines {
				g.shell(line)
			}
		case strings.HasPrefix(kind, "yaml file="):
			g.save(strings.TrimPrefix(kind, "yaml file="), block[2])
		case kind == "sh setup" && strings.Contains(block[2], "SCHEMA_REGISTRY_URL"):
			g.s.withRegistry()
		case kind == "js":
			g.mongosh(g.s.t.Context(), lines)
		case kind == "text output":
			g.expectOutput(lines)
			checks++
		case kind == "text consumer":
			g.expectConsumed(lines)
			checks++
		case isTopic:
			g.expectRecords(topic, lines)
			checks++
		}
	}
	if checks == 0 {
		g.s.t.Error("the guide shows no output and no topic")
	}
}

func (g *guideReader) save(name, text string) {
	g.s.Set("NAME", "WATCH") // the scenario's would override the file's
	harness.Must(g.s.t, os.WriteFile(g.folder+name, []byte(text), 0o600))
}

// bash runs a script that prints words, each followed by a zero byte.
func (g *guideReader) bash(script string) []string {
	shell := exec.CommandContext(g.s.t.Context(), "bash", "--norc", "-aec", script)
	shell.Env = g.variables
	words, err := shell.Output()
	if err != nil {
		g.s.t.Fatalf("%s: %v", script, err)
	}
	return strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")
}

func (g *guideReader) shell(line string) {
	if strings.HasPrefix(line, "# Press Ctrl-C") {
		g.bridge.Signal(syscall.SIGINT)
		g.s.exits(g.bridge.Wait(), 0)
		g.bridge = nil
		return
	}
	if example, isExample := strings.CutPrefix(line, "go run ./examples/"); isExample {
		words := g.bash(`printf '%s\0' ` + example)
		g.consumer, g.consumed = startExample(g.s.t, words[0], words[1:]...), ""
		return
	}
	arguments, isCommand := strings.CutPrefix(line, "tailrace ")
	if !isCommand {
		g.variables = g.bash(line + "\nenv -0")
		return
	}
	g.command = g.bash(`printf '%s\0' ` + arguments)
	for i, word := range g.command {
		if _, err := os.Stat(g.folder + word); err == nil && word != "" {
			g.command[i] = g.folder + word
		}
	}
	if g.command[0] == "run" {
		if g.bridge != nil && g.runsWith == fmt.Sprint(g.command) {
			g.bridge.Stop()
		}
		g.bridge, g.runsWith = g.s.Launch(g.settings(), g.command...), fmt.Sprint(g.command)
		g.bridge.AwaitReady()
		return
	}
	status := 0
	if stated := statedStatus.FindStringSubmatch(line); stated != nil {
		status, _ = strconv.Atoi(stated[1])
	}
	g.s.exits(g.runCommand(), status)
}

func (g *guideReader) settings() (settings []string) {
	for _, variable := range g.variables {
		if setting, ours := strings.CutPrefix(variable, "TAILRACE_"); ours {
			settings = append(settings, setting)
		}
	}
	return settings
}

func (g *guideReader) runCommand() harness.Result {
	result := g.s.Launch(g.settings(), g.command...).Wait()
	g.printed = strings.ReplaceAll(result.Stdout+result.Stderr, g.folder, "")
	return result
}

// mongosh makes the calls of some lines. Those between "session.withTransaction(" and "})" are one transaction.
func (g *guideReader) mongosh(ctx context.Context, lines []string) {
	for i := 0; i < len(lines); i++ {
		switch line := strings.TrimSpace(lines[i]); {
		case strings.HasPrefix(line, "session.withTransaction("):
			body := lines[i+1 : i+slices.Index(lines[i:], "})")]
			g.transaction(ctx, body)
			i += len(body) + 1
		case line != "" && !strings.HasPrefix(line, "//") && !strings.HasPrefix(line, "use ") && !strings.HasPrefix(line, "const "):
			harness.Must(g.s.t, g.call(ctx, line))
		}
	}
}

func (g *guideReader) transaction(ctx context.Context, lines []string) {
	session, err := g.s.Mongo.StartSession()
	harness.Must(g.s.t, err)
	defer session.EndSession(ctx)
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		g.mongosh(ctx, lines)
		return true, nil
	})
	harness.Must(g.s.t, err)
}

func (g *guideReader) call(ctx context.Context, line string) (err error) {
	var call struct{ Arguments []bson.D }
	parts := mongoshCall.FindStringSubmatch(line)
	if parts == nil || bson.UnmarshalExtJSON([]byte(`{"arguments":[`+parts[3]+`]}`), false, &call) != nil {
		return fmt.Errorf("%s is not a call with documents in JSON", line)
	}
	database := g.s.Mongo.Database(g.s.Name)
	switch collection := database.Collection(parts[1]); parts[2] {
	case "runCommand":
		err = database.RunCommand(ctx, call.Arguments[0]).Err()
	case "insertOne":
		_, err = collection.InsertOne(ctx, call.Arguments[0])
	case "updateOne":
		_, err = collection.UpdateOne(ctx, call.Arguments[0], call.Arguments[1])
	case "deleteOne":
		_, err = collection.DeleteOne(ctx, call.Arguments[0])
	default:
		err = fmt.Errorf("%s is not a call that this test knows", line)
	}
	return err
}

// fits reports whether a guide's text, in which "…" is anything and the number of spaces does not count, is the whole of another.
func fits(shown, text string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(shown), " ")), "…", ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(strings.Join(strings.Fields(text), " "))
}

// expectOutput repeats a command that reports the stored state, which trails the topics by a moment.
func (g *guideReader) expectOutput(lines []string) {
	check := func() error {
		for _, line := range lines {
			if !slices.ContainsFunc(strings.Split(g.printed, "\n"), func(printed string) bool { return fits(line, printed) }) {
				return fmt.Errorf("tailrace %s does not print %q:\n%s", g.command, line, g.printed)
			}
		}
		return nil
	}
	if check() != nil && g.command[0] == "status" {
		harness.Eventually(g.s.t, "the status is the guide's", func() error {
			g.runCommand()
			return check()
		})
	}
	harness.Must(g.s.t, check())
}

func (g *guideReader) expectConsumed(lines []string) {
	g.consumed += strings.Join(lines, "\n") + "\n"
	harness.Eventually(g.s.t, "the consumer prints "+g.consumed, func() error {
		if printed, _ := os.ReadFile(g.consumer.OutFile); string(printed) != g.consumed {
			return fmt.Errorf("it printed %s%s", printed, g.consumer.Log())
		}
		return nil
	})
}

func (g *guideReader) expectRecords(topic string, lines []string) {
	records := g.s.Reader(topic).Await(len(lines))
	if len(records) > len(lines) {
		g.s.t.Fatalf("%s has more records than the guide shows: %v", topic, records)
	}
	for i, record := range records {
		columns := []string{string(record.Key), string(record.Value)}
		if record.Value == nil {
			columns[1] = "null"
		}
		for _, header := range record.Headers {
			columns = append(columns, header.Key+"="+string(header.Value))
		}
		for _, shown := range columnBreak.Split(strings.TrimSpace(lines[i]), -1) {
			if !slices.ContainsFunc(columns, func(column string) bool { return fits(shown, column) }) {
				g.s.t.Fatalf("record %d of %s lacks %s: %q", i, topic, shown, columns)
			}
		}
	}
}
