//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/admin"
)

// browserTab is a page in headless Chromium.
type browserTab struct {
	t   *testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) context.Context {
	program, err := stack.Browser(t.Context())
	harness.Must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(harness.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, end := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(end)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	harness.Must(t, chromedp.Do(ctx))
	return ctx
}

// openTab fails the test on any exception, and on anything that the page's policy has to block.
func openTab(t *testing.T, browser context.Context, url string) browserTab {
	ctx, closeTab := chromedp.NewContext(browser)
	harness.Must(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("the browser says: %s", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); <-done })
	harness.Must(t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return browserTab{t, ctx}
}

// holds waits until a JavaScript expression is true. In it, $ and $$ query the page.
func (b browserTab) holds(expression string) {
	b.t.Helper()
	harness.Eventually(b.t, expression, func() error {
		seen, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`{
			const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];
			(`+expression+`) ? "" : document.body.innerText }`))
		if err == nil && seen != "" {
			err = fmt.Errorf("the page says %.2000s", seen)
		}
		return err
	})
}

func (b browserTab) shows(selector, text string) {
	b.t.Helper()
	b.holds(fmt.Sprintf(`$$(%q).some((e) => e.innerText.includes(%q))`, selector, text))
}

func (b browserTab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// fitsEveryScreen also saves pictures, where SCREENSHOTS names a folder.
func (b browserTab) fitsEveryScreen(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 360}, {"tablet", "dark", 768}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}}})
		harness.Must(b.t, err)
		b.do(chromedp.EmulateViewport(screen.width, 800))
		b.holds(fmt.Sprintf(`innerWidth === %d && document.documentElement.scrollWidth <= innerWidth`, screen.width))
		b.holds(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 === %t`, screen.scheme == "dark"))
		if folder := os.Getenv("SCREENSHOTS"); folder != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			harness.Must(b.t, err)
			harness.Must(b.t, os.WriteFile(filepath.Join(folder, name+"-"+screen.name+".png"), picture, 0o644))
		}
	}
}

func TestStatusPageShowsTheBridgeInABrowser(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)

	t.Run("FollowsABridgeToItsDeath", func(t *testing.T) {
		s := newScene(t)
		bridge := s.shopInEveryState()
		page := openTab(t, browser, bridge.URL)
		page.shows("#headline", "1 of 3 collections needs attention")
		page.shows("#problems li", "max.message.bytes")
		page.holds(`$$("progress").some((bar) => bar.checkVisibility() && bar.value > 0 && bar.value < 1)`)
		page.holds(`$(".gauge").ariaValueNow > 0`)

		// A name that is markup, which comes to the table and, being parked, to a message.
		const tag = "<img src=x onerror=alert(1)>"
		s.put(tag, bson.M{})
		page.shows("#rows .title", s.NS(tag))
		for _, topic := range s.topicNames() {
			if strings.Contains(topic, "onerror") {
				s.alterTopic(topic, "max.message.bytes", "10000")
			}
		}
		s.put(tag, bson.M{"_id": "<script>alert(2)</script>", "frames": noise(50_000)})
		page.shows("#problems .message", "<script>alert(2)</script>")
		page.holds(`!$("main img, main script") && !document.documentElement.outerHTML.includes("` + shopSecret + `")`)

		stop := s.Writer("orders").Background()
		page.holds(`parseInt($("#rate .figure").innerText) > 10 && $$(".chart .curve").filter((c) => c.getAttribute("d").includes("L")).length === 2`)
		page.fitsEveryScreen("shop")
		stop()
		page.holds(`performance.getEntriesByType("resource").every((entry) => entry.name.startsWith(location.origin))`)

		bridge.Kill()
		page.shows("#headline", "does not answer")
		page.holds(`!$("#collections").innerText.includes("streaming")`)
	})

	// The view is made up, since a thousand topics would weigh on the shared broker.
	t.Run("ShowsAThousandCollections", func(t *testing.T) {
		worker := admin.Worker{Name: "*.*", Owner: "app1:7", Health: admin.Health{State: admin.Streaming}}
		for i := range 1000 {
			worker.Collections = append(worker.Collections, admin.Collection{Name: fmt.Sprintf("tenant_%d.orders", i), Rate: float64(i % 3 * i),
				Health: admin.Health{State: admin.Streaming, Lag: 0.1, Headroom: new(90_000.0)}})
		}
		worker.Collections[3].Name = "tenant_3." + strings.Repeat("long", 55)
		worker.Collections[777].State, worker.Collections[777].Problem = admin.Parked, "the cause; `tailrace remedy`"
		page := openTab(t, browser, serveView(t, admin.View{Name: "tenants", Instance: &admin.Instance{ID: worker.Owner}, Workers: []admin.Worker{worker}}))
		page.holds(`$$("#tiles i").length === 1000 && $("#rows .title").innerText === "tenant_777.orders"`)
		page.shows("#problems code", "tailrace remedy")
		page.fitsEveryScreen("thousand")
		page.do(chromedp.Click(chromedp.CSS("[data-key=rate] button")))
		page.holds(`$("#rows .title").innerText === "tenant_998.orders"`)
		page.do(chromedp.Click(chromedp.CSS("#more")))
		page.holds(`$$("#rows tr").length === 1000`)
		page.do(chromedp.SendKeys(chromedp.CSS("#filter"), "T_42."))
		page.holds(`$$("#rows .title").map((e) => e.innerText).join() === "tenant_42.orders"`)
	})
}
