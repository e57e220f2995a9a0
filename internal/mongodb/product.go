package mongodb

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/setting"
)

// Products that speak MongoDB's protocol and cannot keep our promises.
const (
	amazonDocumentDB = "Amazon DocumentDB"
	azureCosmosDB    = "Azure Cosmos DB"
	azureDocumentDB  = "DocumentDB, the engine of Azure Cosmos DB for MongoDB vCore"
	ferretDB         = "FerretDB"
)

func unsupported(variable, product string) error {
	return setting.Invalid(variable, fmt.Errorf("this is %s, which is not supported: Tailrace depends on "+
		"MongoDB's own change streams, resume tokens and snapshot reads, and needs MongoDB 5.0 or later", product))
}

var (
	amazonHost = regexp.MustCompile(`(?i)\.docdb(-elastic)?\.([a-z0-9-]+\.)?amazonaws\.com(\.cn)?\.?(:\d+)?$`)
	azureHost  = regexp.MustCompile(`(?i)\.(cosmos|documents)\.azure\.(com|cn|us)\.?(:\d+)?$`)
	uriHosts   = regexp.MustCompile(`(?s)://(?:.*@)?([^/?]*)`)
)

// productAt returns the product that a host, with or without its port, is named for, or "".
func productAt(host string) string {
	switch {
	case amazonHost.MatchString(host):
		return amazonDocumentDB
	case azureHost.MatchString(host):
		return azureCosmosDB
	}
	return ""
}

// refuseByHost needs no connection, which these products may refuse for reasons of their own.
func refuseByHost(variable, uri string) error {
	// Cosmos DB's own URIs end in appName=@account@, so the options must go first.
	withoutOptions, _, _ := strings.Cut(uri, "?")
	parts := uriHosts.FindStringSubmatch(withoutOptions)
	if parts == nil {
		return nil
	}
	for host := range strings.SplitSeq(parts[1], ",") {
		if product := productAt(host); product != "" {
			return unsupported(variable, product)
		}
	}
	return nil
}

// otherProduct names a server that is not MongoDB by its replies, for one that
// is reached through a tunnel or under another name. It returns "" for MongoDB.
func (c *Client) otherProduct(ctx context.Context, greeting hello, greetingErr error) string {
	if greetingErr != nil && !Rejected(greetingErr) {
		return ""
	}
	build, _ := Ask[bson.Raw](ctx, c, "admin", bson.D{{Key: "buildInfo", Value: 1}}) // it can need a login
	has := func(field string) bool { return !build.Lookup(field).IsZero() }
	switch {
	case has("ferretdb") || has("ferretdbVersion"):
		return ferretDB
	case has("_t"):
		return azureCosmosDB
	case greeting.Internal.DocumentDB != nil:
		return azureDocumentDB
	}
	return productAt(greeting.Me)
}
