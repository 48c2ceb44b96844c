package catalog

// The audit's master may send receipts on the audit's contract, although no catalog lists them.
// So receipts need no change to a catalog, and one that was saved from the first release still applies.
const (
	AuditContract = "//parley/audit/Changes"
	AuditReceipt  = "//parley/audit/Receipt"
)

// The audit's tables, on a master and on a child.
const (
	AuditTable        = "parley_audit"
	AuditShippedTable = "parley_audit_shipped"
)

// IsAudits reports whether the table is one of the audit's.
func (t Table) IsAudits() bool { return t.Name == AuditTable || t.Name == AuditShippedTable }
