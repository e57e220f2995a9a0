package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/setting"
)

// TransactionLimit returns the bytes of events, and of records, up to which a MongoDB transaction is kept in one piece.
func (s Settings) TransactionLimit() int { return int(s.Buffer / 4) }

func (c *CollectionSettings) completeTransactionTopic(whole Settings) error {
	if strings.EqualFold(c.TransactionTopic, "off") || c.Snapshot == SnapshotOnly {
		c.TransactionTopic = ""
	}
	c.TransactionTopic = strings.ReplaceAll(c.TransactionTopic, "{name}", whole.Name)
	c.Format.Untransformed = format.Untransformed{Topic: c.Topic, TransactionTopic: c.TransactionTopic}
	if c.TransactionTopic != "" {
		c.TransactionTopic = c.Format.Transforms.Route(c.TransactionTopic)
	}
	var err error
	switch topic := c.TransactionTopic; {
	case topic == "":
		return nil
	case !legalName.MatchString(topic):
		err = errors.New("use up to 200 letters, digits, dots, dashes and underscores and {name}, or off")
	case topic == whole.CheckpointTopic || topic == whole.Audit():
		err = errors.New("it cannot be the checkpoint topic or the audit topic")
	case !c.Pipeline.KeepsSessions():
		err = errors.New("it needs each event's lsid and txnNumber: list both in every $project of TAILRACE_PIPELINE, and do not change them or replace the event")
	default:
		return nil
	}
	return setting.Invalid("TRANSACTION_TOPIC", err)
}

// transactionProfiles returns the profiles that have a transaction topic, and that some watched collection can have.
func (s Settings) transactionProfiles() (profiles []*Profile) {
	for _, pattern := range s.transactionPatterns() {
		for _, profile := range s.profilesOf(pattern) {
			if profile.TransactionTopic != "" && !slices.Contains(profiles, profile) {
				profiles = append(profiles, profile)
			}
		}
	}
	return profiles
}

// transactionPatterns returns those of WATCH that can name a collection with a transaction topic.
func (s Settings) transactionPatterns() change.Patterns {
	hasTopic := func(profile *Profile) bool { return profile.TransactionTopic != "" }
	return slices.DeleteFunc(slices.Clone(s.Watch), func(pattern change.Pattern) bool {
		return s.Exclude.Covers(pattern) || !slices.ContainsFunc(s.profilesOf(pattern), hasTopic)
	})
}

// transactionScope returns the narrowest scope that SCOPE allows and that has all such collections.
func (s Settings) transactionScope() change.Namespace {
	patterns := s.transactionPatterns()
	first := patterns[0]
	switch {
	case s.Scope == ScopeCluster || slices.ContainsFunc(patterns, func(p change.Pattern) bool { return !p.OneDatabase() || p.Database != first.Database }):
		return change.Namespace{}
	case s.Scope == ScopeDatabase || len(patterns) > 1 || !first.Exact():
		return change.Namespace{Database: first.Database}
	}
	return change.Namespace(first)
}

// transactionClass returns that of the cursor which such collections share. It asks for the images that any of them needs.
func (s Settings) transactionClass() Class {
	shared := Class{Transactions: true, KeyOnly: true, FullDocument: DocumentOff}
	for _, profile := range s.transactionProfiles() {
		own := profile.class()
		shared.Pipeline = own.Pipeline
		shared.Before = shared.Before || own.Before
		shared.KeyOnly = shared.KeyOnly && own.KeyOnly
		if shared.FullDocument == DocumentOff || own.FullDocument == DocumentWhenAvailable {
			shared.FullDocument = own.FullDocument
		}
	}
	return shared
}

// Images reports which stored images the collection would get on a cursor of its own.
func (c CollectionSettings) Images() (before, after bool) {
	own := c.class()
	return own.Before, own.FullDocument != DocumentOff
}

// checkTransactions refuses settings under which the collections with a transaction topic cannot share a cursor, or that topic.
func (s Settings) checkTransactions() error {
	profiles := s.transactionProfiles()
	if len(profiles) == 0 {
		return nil
	}
	if scope := s.transactionScope(); s.Scope == ScopeCollection && scope.Collection == "" || s.Scope == ScopeDatabase && scope.Database == "" {
		return setting.Invalid("SCOPE", fmt.Errorf("the collections with a TAILRACE_TRANSACTION_TOPIC share one cursor, which must see %s: use auto", scopeName(scope)))
	}
	first := profiles[0].class()
	for _, profile := range profiles {
		own := profile.class()
		sameImages := own.Before == first.Before && own.FullDocument == first.FullDocument
		switch {
		case own.Pipeline != first.Pipeline || own.Pipeline.ReadsDocument() && !sameImages:
			return setting.Invalid("TRANSACTION_TOPIC", errors.New("the collections that have one share a cursor, so give them the same TAILRACE_PIPELINE "+
				"and, if that reads documents, the same TAILRACE_FULL_DOCUMENT and TAILRACE_BEFORE"))
		case !profile.Format.SameTransactionRecords(s.TransactionProfile(profile.TransactionTopic).Format):
			return setting.Invalid("TRANSACTION_TOPIC", fmt.Errorf("%s would get records of two kinds: "+
				"collections in the debezium format need a topic of their own, and the same converters", profile.TransactionTopic))
		}
	}
	return nil
}

// TransactionProfile returns a profile that has a transaction topic, or nil if none has.
func (s Settings) TransactionProfile(topic string) *Profile {
	for i := range s.Profiles {
		if topic != "" && s.Profiles[i].TransactionTopic == topic {
			return &s.Profiles[i]
		}
	}
	return nil
}

// TransactionSpecs says how to create the transaction topics. One partition keeps
// transactions in order, but Debezium's consumers expect as many as other topics have.
func (s Settings) TransactionSpecs() (specs []broker.TopicSpec) {
	for i := range s.Profiles {
		profile := &s.Profiles[i]
		if s.TransactionProfile(profile.TransactionTopic) != profile {
			continue
		}
		spec := broker.TopicSpec{Name: profile.TransactionTopic, Partitions: 1, Replicas: int(profile.Replicas), Config: maps.Clone(profile.TopicConfig)}
		delete(spec.Config, cleanupPolicy)
		if profile.Format.Format == format.Debezium {
			spec.Partitions = int(profile.Partitions)
		}
		specs = append(specs, spec)
	}
	return specs
}

// addTransactionUnit adds the one unit of the collections with a transaction topic, if there can be any.
func (p *Plan) addTransactionUnit(dedicated change.Patterns) {
	settings := p.Settings
	members := settings.transactionProfiles()
	if len(members) == 0 {
		return
	}
	scope := settings.transactionScope()
	unit := newUnit(scope, settings.transactionClass(), members)
	unit.Name += "#transactions"
	unit.Selector.Include = settings.transactionPatterns()
	unit.narrow(settings, members, slices.DeleteFunc(slices.Clone(dedicated), func(name change.Pattern) bool {
		return settings.For(change.Namespace(name)).TransactionTopic != ""
	}))
	p.transactions = unit
	p.Units = append(p.Units, unit)
}

// openTransactions returns those that the old workers have left without an END record.
func openTransactions(old checkpoint.State) (open []checkpoint.Transaction) {
	for _, name := range slices.Sorted(maps.Keys(old.Workers)) {
		open = append(open, old.Workers[name].Transactions...)
	}
	return open
}
