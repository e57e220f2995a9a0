package admin

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metric is one family of samples.
type metric struct {
	description *prometheus.Desc
	kind        prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("tailrace_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{gauge(name+"_total", help, labels...).description, prometheus.CounterValue}
}

var (
	buildMetric       = gauge("build_info", "Always 1; the label has the version.", "version")
	readyMetric       = gauge("ready", "1 if /readyz passes.")
	refusedMetric     = gauge("settings_refused", "1 while this instance has refused its latest settings, and runs with earlier ones.")
	bufferMetric      = gauge("buffer_bytes", "Bytes of records that await their acknowledgement.")
	bufferLimitMetric = gauge("buffer_limit_bytes", "TAILRACE_BUFFER.")
	parkedCountMetric = gauge("parked_collections", "Collections of this instance that wait for an operator.")

	workerStateMetric = gauge("worker_state", "1 for the state that each worker of the whole group is in.", "worker", "state")
	ageMetric         = gauge("checkpoint_age_seconds", "Time since the worker's position was last stored.", "worker")
	retriesMetric     = counter("retries", "Failed attempts that were made again.", "worker")
	throttledMetric   = counter("throttled_seconds", "Time that records waited for a Kafka quota.", "worker")
	reopensMetric     = counter("cursor_reopens", "Change streams opened again after an interruption.", "worker")
	catchUpMetric     = counter("catch_up_events", "Events that were built from the oplog.", "worker")
	catchUpOffMetric  = gauge("catch_up_off", "1 once the worker has found the oplog and the change stream to differ.", "worker")

	recordsMetric  = counter("records", "Data records acknowledged.", "collection")
	bytesMetric    = counter("bytes", "Bytes of data records acknowledged, before compression.", "collection")
	lagMetric      = gauge("lag_seconds", "Age of the oldest change that may be undelivered.", "collection")
	headroomMetric = gauge("oplog_headroom_seconds", "Seconds of oplog that lie before the stored position.", "collection")
	parkedMetric   = gauge("parked", "1 for a parked collection.", "collection", "reason")
	copiedMetric   = gauge("snapshot_copied_documents", "Documents that a snapshot under way has copied.", "collection")
	expectedMetric = gauge("snapshot_expected_documents", "Estimated documents in a snapshot under way.", "collection")

	deadLettersMetric = counter("dead_letters", "Events that went to a topic for dead letters, as the checkpoint counts them.", "collection")
	lastLetterMetric  = gauge("last_dead_letter_timestamp_seconds", "When the last dead letter was written, or 0.", "collection")
)

func (s *Server) addMetrics() {
	s.latency = prometheus.NewHistogram(prometheus.HistogramOpts{Name: "tailrace_latency_seconds",
		Help: "Time from reading a batch to its acknowledgement.", Buckets: prometheus.ExponentialBuckets(0.0005, 2, 17)})
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	prometheus.WrapRegistererWith(prometheus.Labels{"connector": s.view().Name}, registry).MustRegister(s.latency, collector{s.version, s.view})
	s.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
}

// Acknowledged notes how long one batch took from its reading to its acknowledgement.
func (s *Server) Acknowledged(latency time.Duration) { s.latency.Observe(latency.Seconds()) }

// collector makes samples of a view at each scrape.
type collector struct {
	version string
	view    func() View
}

// Describe sends nothing, which lets the families come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(into chan<- prometheus.Metric) {
	view, out := c.view(), samples(into)
	out.add(buildMetric, 1, c.version)
	out.add(readyMetric, oneIf(len(view.Instance.NotReady) == 0))
	out.add(refusedMetric, oneIf(view.refusedHere()))
	out.add(bufferMetric, float64(view.Instance.BufferBytes))
	out.add(bufferLimitMetric, float64(view.Instance.BufferLimit))
	var parked float64
	for _, worker := range view.Workers {
		out.add(workerStateMetric, 1, worker.Name, string(worker.State))
		if !worker.Local {
			continue
		}
		out.addWorker(worker, view.Time)
		for _, collection := range worker.rows() {
			out.addCollection(collection)
			parked += oneIf(collection.State == Parked)
		}
	}
	out.add(parkedCountMetric, parked)
}

type samples chan<- prometheus.Metric

func (s samples) add(m metric, value float64, labels ...string) {
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	s <- prometheus.MustNewConstMetric(m.description, m.kind, value, labels...)
}

func (s samples) addWorker(w Worker, now time.Time) {
	s.add(retriesMetric, float64(w.Retries), w.Name)
	s.add(throttledMetric, w.ThrottleTime.Seconds(), w.Name)
	s.add(reopensMetric, float64(w.Reopens), w.Name)
	s.add(catchUpMetric, float64(w.CatchUpEvents), w.Name)
	s.add(catchUpOffMetric, oneIf(w.CatchUpOff), w.Name)
	if !w.Committed.IsZero() {
		s.add(ageMetric, max(0, now.Sub(w.Committed).Seconds()), w.Name)
	}
}

func (s samples) addCollection(c Collection) {
	s.add(recordsMetric, float64(c.Records), c.Name)
	s.add(bytesMetric, float64(c.Bytes), c.Name)
	s.add(lagMetric, c.Lag, c.Name)
	s.add(deadLettersMetric, float64(c.DeadLetters.Count), c.Name)
	s.add(lastLetterMetric, float64(max(0, c.DeadLetters.Last.Unix())), c.Name)
	if c.Headroom != nil {
		s.add(headroomMetric, *c.Headroom, c.Name)
	}
	if c.State == Parked {
		s.add(parkedMetric, 1, c.Name, c.Reason)
	}
	if c.Copy != nil {
		s.add(copiedMetric, float64(c.Copy.Rows), c.Name)
		s.add(expectedMetric, float64(c.Copy.Total), c.Name)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
