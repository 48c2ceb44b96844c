// Package parley is the Go client of Parley, a broker for Service Broker's conversations.
//
// An application needs ten calls:
//
//   - [NewClient] connects to an instance. On AWS, package parleyaws makes the client.
//   - [Client.Send] sends by key, which begins the dialog if there is none, or on a dialog's handle.
//   - [Client.Begin] opens a dialog that needs a group, a name or a lifetime of its own.
//   - [Handler.Work] runs a [Handler] on a queue, and does the next three calls for it.
//   - [Client.Receive] leases one conversation group and returns its messages as a [Batch].
//   - [Client.CommitTx] consumes the batch and applies a [Tx], all or nothing.
//   - [Client.Rollback] puts the batch back.
//   - [Tx.Send] replies within the commit, as [Tx.SendByKey] sends to another service.
//   - [Tx.Put] writes to an application table within the commit.
//   - [Tx.End] ends this side of a dialog. Both sides must end it.
//
// A [Batcher] lets many small sends share a call.
//
// # Dialogs and groups
//
// A dialog joins two services, and each of its messages arrives exactly once and in order. Each side of a dialog
// belongs to a conversation group, which has one reader at a time. A reader receives a group's messages under a lease
// and then commits: consuming them, replying, setting timers and writing its tables happen together or not at all.
//
// A batch also brings the broker's own messages, such as the far side's end or a timer. [Received.Kind] tells them apart.
//
// # Errors
//
// A refusal is an [*Error]. Match it with errors.Is against values such as [ErrLeaseLost].
// The client repeats a call that fails on the way, and the call still applies once. To keep that across
// a restart of your own process, pass an [IdempotencyKey].
//
// # Testing
//
// Package parleytest runs a real instance in memory, on a clock that the test advances.
//
// # Operating
//
// The rest of the package serves operators and their tools: listings such as [Client.Dialogs], [Client.Status],
// [Client.Diagnose], [Client.Certificates] and [Client.Recover]. The request and result types are also the JSON of the HTTP API.
package parley
