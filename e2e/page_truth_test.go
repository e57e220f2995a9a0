//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/admin"
)

// stallsTruthfully has the page note each headline that is green beside a lag, while a server is frozen under writes.
func (b browserTab) stallsTruthfully(server *stack.Process) {
	b.t.Helper()
	b.shows("#headline", "Events are flowing")
	b.holds(`window.untrue = [], new MutationObserver(() => {
		if ($("#verdict").dataset.tone === "good" && !$("#lag .note").innerText.includes("caught up")) untrue.push($("#headline").innerText);
	}).observe($("main"), {subtree: true, childList: true}), true`)
	server.Pause()
	defer server.Resume()
	b.holds(`parseFloat($("#lag .figure").innerText) >= 6 || $("#lag .figure").innerText.includes("min")`)
	b.holds(`untrue.length === 0 && /^(Not delivering, and .* behind|Nothing is being delivered)$/.test($("#headline").innerText)`)
}

// serveView serves the page of a view that is made up.
func serveView(t *testing.T, view admin.View) (url string) {
	address := stack.FreeAddress()
	stop, err := admin.New(admin.Settings{Address: address}, "test", func() admin.View {
		now := view
		now.Time = time.Now()
		return now
	}).Start(t.Context())
	harness.Must(t, err)
	t.Cleanup(stop)
	return "http://" + address
}

func TestStatusPageSaysOnlyWhatIsTrue(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)

	t.Run("NeverUpToDateBesideALag", func(t *testing.T) {
		kafka, target := harness.StartKafka(t, stack.KafkaOptions{}), harness.StartMongo(t, stack.MongoOptions{})
		m := newMirror(t, harness.OnKafka(kafka.Brokers())).mirrorOn(target.URI)
		orders, bridge := m.Writer("orders"), m.Run()
		stop := orders.Background()
		applier := m.apply()
		applier.AwaitReady()
		applying := openTab(t, browser, applier.URL)
		applying.stallsTruthfully(target.Members[0].Process)
		stop()
		applying.shows("#headline", "Up to date")
		m.equal(applier, "orders")

		orders.Background()
		openTab(t, browser, bridge.URL).stallsTruthfully(kafka.Nodes[0].Process)
	})

	t.Run("ShowsAKilledInstanceBeforeTheTakeover", func(t *testing.T) {
		s := newScene(t)
		s.Watch("orders", "users")
		owners, survivor := s.Owners(), s.Run()
		instancesWriteTo(s.Scenario, "orders", "users")
		victim := s.Run()
		owners.Await(victim, 1)
		page := openTab(t, browser, survivor.URL)
		page.shows("#subline", "2 streaming")
		page.holds(`window.said = new Set(), new MutationObserver(() => said.add($("#headline").innerText)).observe($("#headline"), {childList: true}), true`)
		victim.Kill()
		owners.Await(survivor, 2)
		page.holds(`said.has("1 of 2 collections has stopped reporting")`)
		page.shows("#headline", "Events are flowing")
	})

	t.Run("NamesWhatIsWatchedAndDoesNotExist", func(t *testing.T) {
		s := newScene(t)
		s.Watch("orders", "usres", "logs_*")
		s.put("orders", bson.M{})
		page := openTab(t, browser, s.Run().URL)
		page.shows("#headline", "No collection matches 2 watched names")
		page.shows("#problems strong", s.NS("usres"))
		s.exits(s.Command("status"), 0, "missing", "No collection matches "+s.NS("logs_*"))
		s.put("usres", bson.M{})
		page.shows("#headline", "No collection matches "+s.NS("logs_*"))
		s.put("logs_1", bson.M{})
		page.shows("#headline", "Up to date")
		s.do(`{"drop":"orders"}`)
		page.shows("#headline", "No collection matches "+s.NS("orders"))
	})

	t.Run("BlamesTheServerThatIsDown", func(t *testing.T) {
		s := newScene(t)
		s.put("orders", bson.M{})
		mongo := s.mongoProxy()
		mongo.Close()
		bridge := s.Start()
		bridge.AwaitAnswer("/healthz", http.StatusOK)
		page := openTab(t, browser, bridge.URL)
		page.shows("#headline", "This instance cannot start")
		page.shows("#problems .message", "connection refused")
		harness.Must(t, mongo.Heal())
		page.shows("#headroom .note", "of oplog left")
		mongo.Close()
		page.shows("#headroom .note", "MongoDB does not answer")

		s = newScene(t, harness.OnKafka(s.Brokers))
		s.Set("KAFKA_BROKERS=" + stack.FreeAddress())
		bridge = s.Start()
		bridge.AwaitAnswer("/healthz", http.StatusOK)
		openTab(t, browser, bridge.URL).shows("#headline", "This instance cannot start")
	})

	t.Run("KeepsABacktickInANameAndCountsDeadLetters", func(t *testing.T) {
		const name = "a`b's"
		s := newScene(t)
		s.Watch("*")
		s.Set("FORMAT=document", "KEY=plain", "DEAD_LETTER_TOPIC={name}.dead")
		s.put(name, bson.M{"_id": bson.M{"unfit": "for a plain key"}})
		openTab(t, browser, s.Run().URL).shows("#problems .message", "1 dead letter")

		command := fmt.Sprintf(`tailrace snapshot '%s'`, strings.ReplaceAll(s.NS(name), "'", `'\''`))
		message := fmt.Sprintf("a change of %s is lost: run `%s` at the source", s.NS(name), command)
		worker := admin.Worker{Name: "w", Collections: []admin.Collection{{Name: s.NS(name), State: admin.Parked, Problem: message}}}
		page := openTab(t, browser, serveView(t, admin.View{Instance: &admin.Instance{}, Workers: []admin.Worker{worker}}))
		page.holds(fmt.Sprintf(`$$("#problems code").map((e) => e.innerText).join() === %q`, command))
		page.shows("#problems .message", "a change of "+s.NS(name)+" is lost")
	})

	t.Run("CallsABacklogInApplyABacklog", func(t *testing.T) {
		topic := admin.Collection{Name: "shop.orders", State: admin.Streaming, Rate: 9, Copy: &admin.Progress{Rows: 1, Total: 50_000}}
		page := openTab(t, browser, serveView(t, admin.View{Applying: true, Instance: &admin.Instance{},
			Workers: []admin.Worker{{Name: topic.Name, Health: topic.Health, Collections: []admin.Collection{topic}}}}))
		page.shows("#headline", "Applying a backlog")
		page.holds(`$("progress").ariaLabel === "Backlog"`)
	})

	t.Run("ShowsTheSlowestOfFiveHundredOnAPhone", func(t *testing.T) {
		view := admin.View{Instance: &admin.Instance{}}
		name := func(i int) string { return fmt.Sprint("tenants.", strings.Repeat("subscription_invoices_", 4), i) }
		for i := range 500 {
			row := admin.Collection{Name: name(i), State: admin.Streaming, Lag: float64(i%7) / 10, Rate: float64(i)}
			view.Workers = append(view.Workers, admin.Worker{Name: row.Name, Health: row.Health, Collections: []admin.Collection{row}})
		}
		view.Workers[437].Collections[0].Lag = 12
		page := openTab(t, browser, serveView(t, view))
		page.fitsEveryScreen("slowest")
		page.do(chromedp.EmulateViewport(390, 800))
		page.holds(fmt.Sprintf(`$("#rows .title")?.innerText === %[1]q && $("#lag .note").innerText === %[1]q`, name(437)))
		page.holds(`$("#lag .note").scrollWidth <= $("#lag .note").clientWidth && $("#order").checkVisibility()`)
		page.holds(`$("#order").value = "rate", $("#order").dispatchEvent(new Event("change"))`)
		page.holds(fmt.Sprintf(`$("#rows .title").innerText === %q`, name(499)))
	})
}
