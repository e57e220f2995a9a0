//go:build e2e

package e2e

import (
	"fmt"
	"strings"
)

// ledgerSettings give two collections a transaction topic, and topics that apply does not read.
func (s *soak) ledgerSettings() []string {
	return []string{"RULE_LEDGER_MATCH=" + s.NS("ledger*"), "RULE_LEDGER_TOPIC=ledger.{name}.{collection}", "RULE_LEDGER_TRANSACTION_TOPIC={name}.transactions"}
}

// transfer writes to both in one transaction, which may be over the size that is kept in one piece.
func (s *soak) transfer() {
	entries := soakPick(s, []int{1, 3, 20, 400})
	s.note("transfer with %d entries", entries)
	documents := strings.Repeat(fmt.Sprintf(`,{"padding":%q}`, noise(1000)), entries)[1:]
	s.scene().transact(`{"insert":"ledger1","documents":[{}]}`, `{"insert":"ledger2","documents":[`+documents+`]}`)
	s.transfers++
}

func (s *soak) checkTransfers() {
	if s.transfers > 0 {
		s.scene().wholeTransactions(s.transfers, "ledger."+s.Name+".ledger1", "ledger."+s.Name+".ledger2")
	}
}
