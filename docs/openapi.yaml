openapi: 3.0.3
info:
  title: Parley
  version: "1"
  description: |
    Dialogs between services, with each message delivered exactly once and in order.

    Names travel in bodies and query strings, never in paths. Success is always 200. A request with an unknown,
    miscased or repeated field is refused, and a refused call changes nothing. Answers may gain fields.
    api.md has the limits, and says what to do about each error.
  license: {name: Apache-2.0, url: "https://www.apache.org/licenses/LICENSE-2.0"}
servers:
  - {url: "http://127.0.0.1:4022", description: parley serve}
security: [{}, {token: []}, {sigv4: []}]

paths:
  /v1/begin:
    post:
      operationId: begin
      summary: Begin a dialog, with its first messages if any
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}, {$ref: "#/components/parameters/Traceparent"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/BeginRequest"}}}}
      responses:
        "200": {description: The new dialog, content: {application/json: {schema: {$ref: "#/components/schemas/BeginResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/send:
    post:
      operationId: send
      summary: Send messages, all or none
      description: Returns once they are stored here. It does not wait for a far instance.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}, {$ref: "#/components/parameters/Traceparent"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SendRequest"}}}}
      responses:
        "200": {description: Where they went, content: {application/json: {schema: {$ref: "#/components/schemas/SendResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/receive:
    post:
      operationId: receive
      summary: Lease one conversation group and get its waiting messages
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ReceiveRequest"}}}}
      responses:
        "200": {description: "A batch, without a lease if nothing was ready", content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/commit:
    post:
      operationId: commit
      summary: Consume a lease's messages and apply ops, all or nothing
      description: A refused commit leaves the lease held.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}, {$ref: "#/components/parameters/Traceparent"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CommitRequest"}}}}
      responses:
        "200": {description: Committed, content: {application/json: {schema: {$ref: "#/components/schemas/CommitResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/rollback:
    post:
      operationId: rollback
      summary: Put a lease's messages back, which spends one of the group's attempts
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RollbackRequest"}}}}
      responses:
        "200": {description: Rolled back, content: {application/json: {schema: {$ref: "#/components/schemas/RollbackResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/extend:
    post:
      operationId: extend
      summary: Renew a lease
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ExtendRequest"}}}}
      responses:
        "200": {description: Renewed, content: {application/json: {schema: {$ref: "#/components/schemas/ExtendResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/end:
    post:
      operationId: end
      summary: End this side of a dialog
      description: While a reader holds the dialog's group, end it in that reader's commit instead.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}, {$ref: "#/components/parameters/Traceparent"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EndRequest"}}}}
      responses:
        "200": {description: Ended, content: {application/json: {schema: {$ref: "#/components/schemas/EndResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/retry:
    post:
      operationId: retry
      summary: Release parked groups, or transmit a dialog's waiting messages now
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RetryRequest"}}}}
      responses:
        "200": {description: Released, content: {application/json: {schema: {$ref: "#/components/schemas/RetryResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/skip:
    post:
      operationId: skip
      summary: Drop the message that keeps a group parked, and record why
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SkipRequest"}}}}
      responses:
        "200": {description: Dropped, content: {application/json: {schema: {$ref: "#/components/schemas/SkipResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/catalog:
    get:
      operationId: getCatalog
      summary: Read the catalog
      parameters:
        - {name: reader, in: query, description: "Only what the caller needs to read its queues, which takes no admin right", schema: {type: boolean}}
      responses:
        "200": {description: The whole catalog, content: {application/json: {schema: {$ref: "#/components/schemas/Catalog"}}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: applyCatalog
      summary: Create or update objects by name, all or nothing
      parameters:
        - {name: dry_run, in: query, description: "Check and report, and change nothing", schema: {type: boolean}}
        - {name: prune, in: query, description: Drop the objects that the document leaves out, schema: {type: boolean}}
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Catalog"}}}}
      responses:
        "200": {description: What changed, content: {application/json: {schema: {$ref: "#/components/schemas/ApplyResult"}}}}
        default: {$ref: "#/components/responses/Error"}
      callbacks:
        handler:
          "{$request.body#/queues/0/activation/url}":
            post:
              operationId: handle
              summary: What Parley calls for each queue whose activation has a url
              description: A Lambda handler gets the same body as its event, and returns the same answer. handlers.md has the rest.
              security: []
              parameters:
                - {name: Webhook-Id, in: header, required: true, schema: {type: string}}
                - {name: Webhook-Timestamp, in: header, required: true, description: Unix seconds, schema: {type: string}}
                - {name: Webhook-Signature, in: header, required: true, description: "As in Standard Webhooks, with the queue's secret", schema: {type: string}}
                - {name: traceparent, in: header, description: That of the batch's first message that has one, schema: {type: string}}
              requestBody:
                description: One group's waiting messages, without lease and expires_at
                required: true
                content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
              responses:
                "200": {description: What to commit, content: {application/json: {schema: {$ref: "#/components/schemas/HandlerAnswer"}}}}
                "429": {description: The batch comes again and no attempt is spent}
                default: {description: The batch comes again; handlers.md says when an attempt is spent}
  /v1/certificates:
    get:
      operationId: listCertificates
      summary: List the certificates that the instance holds and trusts, and its members'
      description: Needs the admin right. The first page also has all of the instance's own and the catalog's, whatever the limit.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/KnownCertificatePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/certificates/export:
    post:
      operationId: exportCertificate
      summary: Get the newest self-signed certificate, for a peer to pin
      description: Needs the admin right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ExportRequest"}}}}
      responses:
        "200": {description: The certificate, content: {application/json: {schema: {$ref: "#/components/schemas/KnownCertificate"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/certificates/request:
    post:
      operationId: requestCertificate
      summary: Make a request for an authority to sign; the first step of a join
      description: Needs the admin right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CertificateRequest"}}}}
      responses:
        "200": {description: The request, content: {application/json: {schema: {$ref: "#/components/schemas/SignRequest"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/certificates/sign:
    post:
      operationId: signCertificate
      summary: Admit a member; the second step of a join
      description: Needs the admin right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SignRequest"}}}}
      responses:
        "200": {description: What the member installs, content: {application/json: {schema: {$ref: "#/components/schemas/Admission"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/certificates/install:
    post:
      operationId: installCertificates
      summary: Install certificates, and a master's trust, routes and bindings; the last step of a join
      description: Needs the admin right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Admission"}}}}
      responses:
        "200": {description: What was installed, content: {application/json: {schema: {$ref: "#/components/schemas/KnownCertificatePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/certificates/rotate:
    post:
      operationId: rotateCertificates
      summary: Make new keys and certificates, or activate pending ones
      description: Needs the admin right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RotateRequest"}}}}
      responses:
        "200": {description: The certificates of the newest keys, content: {application/json: {schema: {$ref: "#/components/schemas/KnownCertificatePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/certificates/revoke:
    post:
      operationId: revokeCertificates
      summary: Shut an identity out, or let it in again
      description: Needs the admin right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RevokeRequest"}}}}
      responses:
        "200": {description: The identity's certificates, content: {application/json: {schema: {$ref: "#/components/schemas/KnownCertificatePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/leave:
    post:
      operationId: leave
      summary: Drop what joining a master has installed
      description: Needs the admin right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/LeaveRequest"}}}}
      responses:
        "200": {description: What changed, content: {application/json: {schema: {$ref: "#/components/schemas/ApplyResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/dialogs:
    get:
      operationId: listDialogs
      summary: List this instance's sides of dialogs
      parameters:
        - {name: handle, in: query, description: A handle or at least its first eight digits, schema: {type: string}}
        - $ref: "#/components/parameters/Queue"
        - $ref: "#/components/parameters/Group"
        - $ref: "#/components/parameters/Service"
        - {name: state, in: query, schema: {$ref: "#/components/schemas/DialogState"}}
        - {name: key, in: query, description: The key of a send by key, schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/DialogPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups:
    get:
      operationId: listGroups
      summary: List conversation groups
      parameters:
        - $ref: "#/components/parameters/Queue"
        - $ref: "#/components/parameters/Group"
        - $ref: "#/components/parameters/Service"
        - {name: state, in: query, schema: {$ref: "#/components/schemas/GroupStatus"}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/GroupPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues:
    get:
      operationId: listQueues
      summary: Count each queue's messages and groups
      parameters:
        - $ref: "#/components/parameters/Queue"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/QueuePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/messages:
    get:
      operationId: listMessages
      summary: Show messages without taking them
      description: Needs queue or handle.
      parameters:
        - $ref: "#/components/parameters/Handle"
        - $ref: "#/components/parameters/Queue"
        - $ref: "#/components/parameters/Group"
        - $ref: "#/components/parameters/Service"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/MessagePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/transmission:
    get:
      operationId: listTransmission
      summary: List what another instance has not acknowledged, and why
      parameters:
        - $ref: "#/components/parameters/Handle"
        - $ref: "#/components/parameters/Queue"
        - $ref: "#/components/parameters/Group"
        - $ref: "#/components/parameters/Service"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/TransmissionPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/items:
    get:
      operationId: listItems
      summary: Read an application table
      description: prefix, from and to bound the first key attribute that key leaves out.
      parameters:
        - {name: table, in: query, required: true, schema: {type: string}}
        - {name: key, in: query, description: "A JSON object with the key, or with the first of its two attributes", schema: {type: string}}
        - {name: prefix, in: query, schema: {type: string}}
        - {name: from, in: query, description: Inclusive, schema: {type: string}}
        - {name: to, in: query, description: Exclusive, schema: {type: string}}
        - name: show_damaged
          in: query
          description: List an item whose blob is lost as its key and an attribute `damaged` with the cause. Otherwise the page fails.
          schema: {type: boolean}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/ItemPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      operationId: listEvents
      summary: List what the instance has recorded in the last 30 days, oldest first
      parameters:
        - $ref: "#/components/parameters/Handle"
        - $ref: "#/components/parameters/Queue"
        - $ref: "#/components/parameters/Group"
        - $ref: "#/components/parameters/Service"
        - {name: kind, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {type: string, format: date-time}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/EventPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/health:
    get:
      operationId: health
      summary: Identify the instance, if it is ready
      responses:
        "200": {description: Ready, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/caller:
    get:
      operationId: caller
      summary: Say whom the instance takes the caller for
      responses:
        "200": {description: The caller, content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/audit/digest:
    get:
      operationId: auditDigest
      summary: Sign the heads of an audit master's chains
      description: Needs the right read on the table parley_audit.
      responses:
        "200": {description: The digest, content: {application/json: {schema: {$ref: "#/components/schemas/AuditDigest"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/audit/changes:
    get:
      operationId: auditChanges
      summary: Search an audit master's changes
      description: >-
        Needs the right read on the table parley_audit. The pages hold, once each, the changes that were stored when the first
        was read. Give the same filters with each page. A change of over 1 MiB comes without its images; by ordinal the bound is 2 MiB.
      parameters:
        - {name: sender, in: query, schema: {type: string}}
        - {name: source, in: query, schema: {type: string}}
        - {name: table, in: query, description: "Bare or qualified; it includes the table's partitions", schema: {type: string}}
        - {name: op, in: query, description: The default is all but gap and ddl, schema: {type: array, items: {type: string}}}
        - {name: since, in: query, description: Included, schema: {type: string, format: date-time}}
        - {name: until, in: query, description: Not included, schema: {type: string, format: date-time}}
        - {name: where, in: query, description: "COLUMN=VALUE. All must hold for the image before, or all for the image after.", schema: {type: array, items: {type: string}}}
        - {name: changed, in: query, description: Only updates that changed this column, schema: {type: string}}
        - {name: user, in: query, description: "The user, actor or role", schema: {type: string}}
        - {name: transaction, in: query, schema: {type: string}}
        - {name: ordinal, in: query, description: One change of the source, schema: {type: integer, minimum: 1}}
        - {name: newest_first, in: query, schema: {type: boolean}}
        - {name: decode, in: query, description: "Shows decimals, dates and times by their column types", schema: {type: boolean}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page of changes, content: {application/json: {schema: {$ref: "#/components/schemas/AuditChangePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: status
      summary: Report what is stuck, leaked or unread
      parameters:
        - {name: wait_seconds, in: query, description: How long a message may wait for a reader or an acknowledgement, schema: {type: integer, default: 300}}
        - {name: leak_seconds, in: query, description: "How long a dialog may stay unused, or open after its far side is done", schema: {type: integer, default: 3600}}
      responses:
        "200": {description: As much as the caller may see, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/why:
    get:
      operationId: why
      summary: Tell what a group or dialog is waiting for
      parameters:
        - {name: subject, in: query, required: true, description: "A handle, a group or a key", schema: {type: string}}
        - $ref: "#/components/parameters/Queue"
      responses:
        "200": {description: "Findings, gravest first", content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/trace:
    get:
      operationId: listTrace
      summary: List what was traced in the last day, oldest first
      parameters:
        - $ref: "#/components/parameters/Handle"
        - $ref: "#/components/parameters/Queue"
        - $ref: "#/components/parameters/Group"
        - $ref: "#/components/parameters/Service"
        - {name: kind, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {type: string, format: date-time}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Page"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/EventPage"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: setTrace
      summary: Switch tracing on for a time, or off
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TraceRequest"}}}}
      responses:
        "200": {description: Switched, content: {application/json: {schema: {$ref: "#/components/schemas/TraceResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/problems:
    post:
      operationId: reportProblem
      summary: Report or clear a problem of a source, which status shows until it is cleared
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ProblemRequest"}}}}
      responses:
        "200": {description: Stored or cleared, content: {application/json: {schema: {$ref: "#/components/schemas/ProblemResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/end-dialogs:
    post:
      operationId: endDialogs
      summary: End the dialogs that a filter selects, a page at a time
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EndDialogsRequest"}}}}
      responses:
        "200": {description: What became of each, content: {application/json: {schema: {$ref: "#/components/schemas/EndedDialogPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/diagnose:
    post:
      operationId: diagnose
      summary: Check this instance's side of a path
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DiagnoseRequest"}}}}
      responses:
        "200": {description: What it finds, content: {application/json: {schema: {$ref: "#/components/schemas/Diagnosis"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/probe:
    post:
      operationId: probe
      summary: Send a frame along a path and back, which opens no dialog
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ProbeRequest"}}}}
      responses:
        "200": {description: How it fared, content: {application/json: {schema: {$ref: "#/components/schemas/ProbeResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Read the status as Prometheus metrics
      responses:
        "200": {description: The text format, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/recover:
    post:
      operationId: recover
      summary: Start an instance that has found itself restored or copied
      description: Repeat it while the answer has more.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RecoverRequest"}}}}
      responses:
        "200": {description: How far the recovery is, content: {application/json: {schema: {$ref: "#/components/schemas/RecoverResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/backup:
    get:
      operationId: backup
      summary: Stream a consistent backup of an embedded instance, private keys included
      responses:
        "200": {description: A gzipped tar file, content: {application/gzip: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/activation/secret:
    post:
      operationId: activationSecret
      summary: Get or replace the secret that signs the calls to a queue's handler
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SecretRequest"}}}}
      responses:
        "200": {description: The current secret, content: {application/json: {schema: {$ref: "#/components/schemas/SecretResult"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/frames:
    post:
      operationId: exchangeFrame
      summary: Take a frame from another instance
      description: The HTTP transport calls this; applications do not.
      requestBody: {required: true, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
      responses:
        "200": {description: "Stored, with any frame that answers it", content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: A user's token on an embedded instance}
    sigv4: {type: apiKey, in: header, name: Authorization, description: AWS Signature Version 4 for execute-api}

  parameters:
    Traceparent:
      name: traceparent
      in: header
      description: A W3C trace context, which each message sent gets as a header unless it has its own. A repeated call may give another.
      schema: {type: string}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: For at least 24 hours after a success, the same request gets the first answer, less next, and a different one is refused.
      schema: {type: string, maxLength: 256}
    Handle: {name: handle, in: query, schema: {type: string}}
    Queue: {name: queue, in: query, schema: {type: string}}
    Group: {name: group, in: query, schema: {type: string}}
    Service: {name: service, in: query, schema: {type: string}}
    Limit: {name: limit, in: query, description: The most items in the page, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    Page: {name: page, in: query, description: "The previous page's next_page. A page can be short or empty and still have one.", schema: {type: string}}

  responses:
    Error:
      description: A refusal. Its status follows from its code.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Error:
      type: object
      required: [code, message]
      properties:
        code:
          type: string
          x-statuses:
            400: [malformed]
            401: [unauthenticated]
            403: [forbidden]
            404: [not_found]
            405: [method_not_allowed]
            409: [lease_lost, group_locked, dialog_ended, condition_failed, queue_disabled, wrong_state, undelivered_messages,
                  idempotency_mismatch, would_strand, instance_stopped]
            413: [too_large]
            422: [contract_violation, validation_failed, invalid_catalog, frame_refused]
            429: [busy]
            500: [internal, damaged, unsupported_format]
            503: [unavailable]
        message: {type: string, description: For people; it may change}
        number: {type: integer, description: "Service Broker's error number, where it has one"}
        details:
          type: array
          items:
            type: object
            required: [message]
            properties:
              path: {type: string, example: "services[1].queue"}
              message: {type: string}

    # Messages
    AnyJSON: {nullable: true, description: Any JSON value}
    Time: {type: string, format: date-time}
    Headers: {type: object, description: 8 KiB in all, additionalProperties: {type: string}}
    Form: {type: string, enum: [text, json, base64], description: "Beside base64, the form of a text or JSON body that travels as base64"}
    Message:
      type: object
      description: At most one of text, json and base64, of at most 4 MiB. The receiver gets the same bytes in the same field.
      additionalProperties: false
      properties:
        type: {type: string, description: DEFAULT if absent}
        headers: {$ref: "#/components/schemas/Headers"}
        text: {type: string}
        json: {$ref: "#/components/schemas/AnyJSON"}
        base64: {type: string, format: byte}
        form: {$ref: "#/components/schemas/Form"}
    Messages: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Message"}}
    Received:
      type: object
      required: [kind, id, sequence, priority, enqueued_at, attempt]
      properties:
        type: {type: string, description: System messages have Service Broker's type names}
        headers: {$ref: "#/components/schemas/Headers"}
        text: {type: string}
        json: {$ref: "#/components/schemas/AnyJSON"}
        base64: {type: string, format: byte}
        form: {$ref: "#/components/schemas/Form"}
        kind: {type: string, enum: [message, end, error, timer]}
        id: {type: string, description: The same on every attempt}
        handle: {type: string, description: Absent only for a timer of the group itself}
        conversation_id: {type: string}
        sequence: {type: integer, format: int64, description: "From 0 per dialog and direction; -1 for a broker's error, -2 for a timer"}
        dialog: {type: string, description: The name that begin gave the dialog}
        service: {type: string}
        far_service: {type: string}
        contract: {type: string}
        priority: {type: integer}
        enqueued_at: {$ref: "#/components/schemas/Time"}
        attempt: {type: integer, description: 1 the first time}
        sender: {type: string, description: The verified identity of a remote party}
        error: {$ref: "#/components/schemas/DialogError"}
        timer: {type: string, description: The timer's name}
        status: {type: string, enum: [ready, received, sent], description: Only in a listing; the last two under retention}
        key: {type: string, description: That of a send by key}
        initiator: {type: boolean, description: This side began the dialog}
    DialogError:
      type: object
      required: [code, description]
      additionalProperties: false
      properties:
        code: {type: integer, description: "An application's codes are positive; the broker's are its error numbers, negated"}
        description: {type: string, maxLength: 3000}

    # Dialog calls
    BeginRequest:
      type: object
      required: [from, to]
      additionalProperties: false
      properties:
        from: {type: string, maxLength: 128, description: A service of this instance}
        to: {type: string, maxLength: 256}
        contract: {type: string, description: DEFAULT if absent}
        messages: {$ref: "#/components/schemas/Messages"}
        as: {type: string, maxLength: 64, description: "Names the dialog within its group, so that ops can use the handle @name"}
        group: {type: string, maxLength: 128, description: "The group to join or make. By default the leased group if it is from's, or else a new one."}
        related: {type: string, description: Join the group of the dialog with this handle}
        broker: {type: string, description: The id of the one instance that may answer}
        lifetime_seconds: {type: integer, minimum: 1, maximum: 2147483647, description: Then both sides get error -8489}
        encryption: {type: boolean, description: "Matters only between instances. true if absent."}
    BeginResult:
      type: object
      required: [handle, conversation_id, group]
      properties:
        handle: {type: string}
        conversation_id: {type: string, description: The same on both sides}
        group: {type: string}
    SendRequest:
      type: object
      description: Give handle, or handles, or from, to and key. A send by key uses that key's open dialog, or begins one. Only last makes messages optional.
      additionalProperties: false
      properties:
        handle: {type: string}
        handles: {type: array, items: {type: string}}
        from: {type: string}
        to: {type: string}
        contract: {type: string, description: By key only; DEFAULT if absent}
        key: {type: string}
        encryption: {type: boolean, description: By key only; true if absent}
        messages: {$ref: "#/components/schemas/Messages"}
        last: {type: boolean, description: "By key only: drain the dialog behind these messages, of which there may be none"}
        if_open: {type: boolean, description: "Not by key: where a dialog has ended or failed, drop the messages with an event and go on"}
    Sent:
      type: object
      required: [handle, first_sequence]
      properties:
        handle: {type: string}
        first_sequence: {type: integer, format: int64}
        dropped: {type: boolean, description: The op had if_open and its dialog had ended}
    SendResult:
      type: object
      required: [handle, first_sequence]
      properties:
        handle: {type: string}
        first_sequence: {type: integer, format: int64}
        results: {type: array, description: One for each of handles, items: {$ref: "#/components/schemas/Sent"}}
        dropped: {type: boolean, description: The op had if_open and its dialog had ended}
    ReceiveRequest:
      type: object
      required: [queue]
      additionalProperties: false
      properties:
        queue: {type: string}
        max: {type: integer, minimum: 1, maximum: 1000, description: 100 if absent}
        wait_seconds: {type: number, minimum: 0, maximum: 20}
        lease_seconds: {type: number, minimum: 0, maximum: 43200, description: 30 if absent}
        group: {type: string, description: Only this group}
        handle: {type: string, description: Only this dialog}
        narrow: {type: boolean, description: "Return the messages of a batch that has failed one at a time, until all have succeeded or the one at fault has failed alone."}
        lease_only: {type: boolean, description: Take the group and return no messages}
        source: {type: string, description: "Receive as the relay that runs the queue's procedure in this source, within its max_readers"}
    Batch:
      type: object
      required: [messages]
      properties:
        lease: {type: string}
        expires_at: {$ref: "#/components/schemas/Time"}
        queue: {type: string}
        group: {type: string}
        state: {$ref: "#/components/schemas/AnyJSON"}
        dialogs: {type: array, items: {$ref: "#/components/schemas/GroupDialog"}}
        messages: {type: array, items: {$ref: "#/components/schemas/Received"}}
        checkpoint: {type: integer, format: int64, description: "The group's last checkpoint op, or 0"}
        pause_seconds: {type: number, description: "With no messages, where waiting is billed: receive without a wait, and pause up to this long in between"}
    HandlerAnswer:
      type: object
      description: Ops and consumed, or retry_after_seconds alone. An empty object consumes the batch.
      additionalProperties: false
      properties:
        ops: {type: array, items: {$ref: "#/components/schemas/Op"}}
        consumed: {type: integer, minimum: 1, description: How many leading messages are done with; all if absent}
        retry_after_seconds: {type: number, minimum: 0, description: Puts the batch back for that long and spends no attempt}
    GroupDialog:
      type: object
      required: [handle]
      properties:
        handle: {type: string}
        name: {type: string}
        state: {$ref: "#/components/schemas/DialogState"}
        contract: {type: string, description: Comes with state}
        initiator: {type: boolean, description: Comes with state}
        consumed: {type: integer, format: int64, description: "In a listing, how many messages of kind message are done with"}
    CommitRequest:
      type: object
      additionalProperties: false
      properties:
        lease: {type: string}
        consumed: {type: integer, minimum: 0, description: How many leading messages are done with; all if absent}
        ops: {type: array, items: {$ref: "#/components/schemas/Op"}}
        next: {$ref: "#/components/schemas/ReceiveRequest"}
        dry_run: {type: boolean, description: "Refuse what the commit would refuse now, and change nothing. Results have only dropped."}
    CommitResult:
      type: object
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/OpResult"}}
        next: {$ref: "#/components/schemas/Batch"}
    RollbackRequest:
      type: object
      required: [lease]
      additionalProperties: false
      properties:
        lease: {type: string}
        reason: {type: string}
        postpone: {type: boolean, description: "Count no failure: the reader is stopping, or wants the batch later."}
        retry_after_seconds: {type: number, minimum: 0}
    RollbackResult:
      type: object
      required: [attempts, parked]
      properties:
        attempts: {type: integer, description: Failures of the group in a row}
        parked: {type: boolean}
    ExtendRequest:
      type: object
      required: [lease, lease_seconds]
      additionalProperties: false
      properties:
        lease: {type: string}
        lease_seconds: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 43200, description: From now}
    ExtendResult:
      type: object
      required: [expires_at]
      properties:
        expires_at: {$ref: "#/components/schemas/Time"}
    EndRequest:
      type: object
      description: At most one field besides handle and if_open.
      required: [handle]
      additionalProperties: false
      properties:
        handle: {type: string}
        error: {$ref: "#/components/schemas/DialogError"}
        cleanup: {type: boolean, description: Erase this side and tell nobody}
        drain: {type: boolean, description: End without dropping a message in either direction}
        resend: {type: boolean, description: Move a keyed dialog's unacknowledged messages to a successor}
        discard: {type: boolean, description: Allow dropping a keyed dialog's unacknowledged messages}
        if_open: {type: boolean, description: Do nothing if this side has ended already}
    EndResult:
      type: object
      required: [discarded]
      properties:
        discarded: {type: integer, format: int64, description: "Application messages that were dropped, unread or undelivered"}
        successor: {type: string, description: The dialog that took the messages of a resend}
    RetryRequest:
      type: object
      description: Give queue with group or all, or give handle.
      additionalProperties: false
      properties:
        queue: {type: string}
        group: {type: string}
        all: {type: boolean}
        handle: {type: string}
        reroute: {type: boolean, description: Let a dialog that was never acknowledged choose its route again. It may then arrive twice.}
    RetryResult:
      type: object
      required: [released]
      properties:
        released: {type: integer}
        more: {type: boolean, description: Repeat the call to release the rest}
    KnownCertificate:
      type: object
      required: [identity, subject, role, status, expires_at, fingerprint, pem]
      properties:
        identity: {type: string, description: Who the holder is in this instance}
        subject: {type: string, description: The name in the certificate}
        role: {type: string, enum: [own, own_authority, pinned, authority, member, peer]}
        issuer: {type: string, description: Absent for a self-signed certificate}
        address: {type: string}
        status: {type: string, enum: [active, pending, expiring, expired, revoked]}
        expires_at: {type: string, format: date-time}
        fingerprint: {type: string, description: SHA-256 of the DER form}
        pem: {type: string}
    KnownCertificatePage:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/KnownCertificate"}}
        next_page: {type: string}
    ExportRequest:
      type: object
      properties:
        identity: {type: string, description: "A service's identity; by default the instance's own"}
    CertificateRequest:
      type: object
      properties:
        identity: {type: string, description: "A service's identity; by default the instance's own"}
        name: {type: string, maxLength: 64, description: What the certificate will call the holder; by default the identity}
        address: {type: string, description: "Where the holder takes frames; by default the instance's address"}
    SignRequest:
      type: object
      required: [request]
      properties:
        request: {type: string, description: "A PKCS #10 request in PEM form"}
        replace: {type: boolean, description: Give out the name although another instance has it or it was revoked}
    Admission:
      type: object
      required: [certificates]
      properties:
        certificates: {type: string, description: PEM text. Alone it carries what an outside authority has signed}
        master: {type: string}
        address: {type: string, description: Where the master takes frames}
        services: {type: object, additionalProperties: {type: string}, description: The identity that holds each service open to members}
        warnings: {type: array, items: {type: string}}
        replace: {type: boolean, description: "Set by the member's admin, to trust this authority in place of an earlier one of the same name"}
    RotateRequest:
      type: object
      properties:
        activate: {type: boolean, description: Start to use the pending certificates in place of making keys}
        days: {type: integer, minimum: 1, maximum: 3650, description: "The life of a self-signed certificate. 365 if absent."}
        authority: {type: boolean, description: "Also retire a master's authority, after which every member must join again"}
    RevokeRequest:
      type: object
      required: [identity]
      properties:
        identity: {type: string}
        undo: {type: boolean}
    LeaveRequest:
      type: object
      required: [master]
      properties:
        master: {type: string}
    SkipRequest:
      type: object
      description: For a timer of the group itself, queue and group replace handle.
      required: [sequence, reason]
      additionalProperties: false
      properties:
        handle: {type: string}
        queue: {type: string}
        group: {type: string}
        sequence: {type: integer, format: int64}
        reason: {type: string}
    SkipResult:
      type: object
      required: [id]
      properties:
        id: {type: string}

    # Ops
    Op:
      type: object
      minProperties: 1
      maxProperties: 1
      additionalProperties: false
      properties:
        begin: {$ref: "#/components/schemas/BeginRequest"}
        send: {$ref: "#/components/schemas/SendRequest"}
        end: {$ref: "#/components/schemas/EndRequest"}
        timer: {$ref: "#/components/schemas/TimerOp"}
        move: {$ref: "#/components/schemas/MoveOp"}
        state: {$ref: "#/components/schemas/StateOp"}
        put: {$ref: "#/components/schemas/PutOp"}
        delete: {$ref: "#/components/schemas/KeyOp"}
        check: {$ref: "#/components/schemas/KeyOp"}
        watch: {$ref: "#/components/schemas/WatchOp"}
        checkpoint: {type: integer, format: int64, description: "Stores a number in the leased group, which its later batches show"}
    WatchOp:
      type: object
      description: Asks for one message when an item changes or the time runs out. The result is the dialog that carries it; ending that cancels the watch.
      required: [table, service]
      additionalProperties: false
      properties:
        table: {type: string}
        key: {type: object, additionalProperties: true, description: "All key attributes, or the first of two."}
        prefix: {type: string, description: The start of the first key attribute that key leaves out.}
        if: {$ref: "#/components/schemas/Condition"}
        service: {type: string, description: The local service that gets the message.}
        group: {type: string}
        as: {type: string}
        text: {type: string, maxLength: 2000, description: Comes back in the message.}
        timeout_seconds: {type: number, minimum: 0, description: 432000 if absent}
        keep_seconds: {type: number, minimum: 0, description: "How long the message waits for a reader. 1209600 if absent."}
        fired: {$ref: "#/components/schemas/WatchCause"}
    WatchCause:
      type: object
      description: Delivers a watch's message at once, for a watch that another database has kept.
      required: [source, info]
      additionalProperties: false
      properties:
        type: {type: string, description: change if absent}
        source: {type: string}
        info: {type: string}
    OpResult:
      type: object
      description: The fields of the answer to the op's own call; empty for other ops.
      properties:
        handle: {type: string}
        conversation_id: {type: string}
        group: {type: string}
        first_sequence: {type: integer, format: int64}
        results: {type: array, items: {$ref: "#/components/schemas/Sent"}}
        discarded: {type: integer, format: int64}
        successor: {type: string}
        dropped: {type: boolean, description: The op had if_open and its dialog had ended}
    TimerOp:
      type: object
      description: Sets, replaces or cancels a timer of a dialog or, without handle, of the leased group.
      additionalProperties: false
      properties:
        handle: {type: string}
        name: {type: string, maxLength: 64}
        after_seconds: {type: number, minimum: 0}
        cancel: {type: boolean}
        if_open: {type: boolean, description: "Drop a timer that its dialog would not live to see, with an event, and go on"}
    MoveOp:
      type: object
      description: Moves a dialog, with its waiting messages, to another group of its service.
      required: [handle, group]
      additionalProperties: false
      properties:
        handle: {type: string}
        group: {type: string}
    StateOp:
      type: object
      description: Replaces the state, at most 64 KiB, of the leased or the named group. A value of null removes it.
      required: [value]
      additionalProperties: false
      properties:
        queue: {type: string}
        group: {type: string}
        value: {$ref: "#/components/schemas/AnyJSON"}
        if: {$ref: "#/components/schemas/Condition"}
        keep_seconds: {type: number, minimum: 0, description: How long the state outlives the group's last dialog}
    PutOp:
      type: object
      required: [table, item]
      additionalProperties: false
      properties:
        table: {type: string}
        item: {type: object, additionalProperties: true}
        if: {$ref: "#/components/schemas/Condition"}
    KeyOp:
      type: object
      required: [table, key]
      additionalProperties: false
      properties:
        table: {type: string}
        key: {type: object, additionalProperties: true}
        if: {$ref: "#/components/schemas/Condition"}
    Condition:
      oneOf:
        - {type: string, enum: [absent, exists]}
        - {type: object, required: [equals], additionalProperties: false, properties: {equals: {type: object, additionalProperties: true}}}

    # Listings
    DialogState:
      type: string
      enum: [STARTED_OUTBOUND, STARTED_INBOUND, CONVERSING, DISCONNECTED_INBOUND, DISCONNECTED_OUTBOUND, ERROR, CLOSED]
    Dialog:
      type: object
      required: [handle, conversation_id, initiator, service, far_service, contract, state, queue, group, priority, encrypted,
                 sent, acknowledged, received, created_at]
      properties:
        handle: {type: string}
        conversation_id: {type: string}
        initiator: {type: boolean}
        service: {type: string}
        far_service: {type: string}
        contract: {type: string}
        state: {$ref: "#/components/schemas/DialogState"}
        queue: {type: string}
        group: {type: string}
        name: {type: string}
        key: {type: string}
        priority: {type: integer}
        far_broker: {type: string}
        address: {type: string}
        encrypted: {type: boolean}
        far_identity: {type: string}
        draining: {type: boolean}
        waits_for: {type: string, description: "The handle of the previous dialog of its key, while that must get through first"}
        sent: {type: integer, format: int64}
        acknowledged: {type: integer, format: int64}
        received: {type: integer, format: int64}
        status: {type: string, description: Why its messages wait in the transmission queue}
        error: {$ref: "#/components/schemas/DialogError"}
        timers: {type: array, items: {$ref: "#/components/schemas/Timer"}}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Timer:
      type: object
      required: [name, fires_at]
      properties:
        name: {type: string}
        fires_at: {$ref: "#/components/schemas/Time"}
    GroupStatus: {type: string, enum: [idle, ready, leased, delayed, parked]}
    Group:
      type: object
      required: [queue, group, status, dialogs, attempts]
      properties:
        queue: {type: string}
        group: {type: string}
        service: {type: string}
        status: {$ref: "#/components/schemas/GroupStatus"}
        dialogs: {type: array, items: {$ref: "#/components/schemas/GroupDialog"}}
        attempts: {type: integer}
        cause: {type: string, description: The reason for the latest failure}
        until: {type: string, format: date-time, description: When the lease or the delay ends}
        waiting_since: {$ref: "#/components/schemas/Time"}
        timers: {type: array, items: {$ref: "#/components/schemas/Timer"}}
        state: {nullable: true, description: Only when the filter names the group}
    Queue:
      type: object
      required: [name, status, messages, ready_groups, leased_groups, delayed_groups, parked_groups]
      properties:
        name: {type: string}
        status: {$ref: "#/components/schemas/Switch"}
        messages: {type: integer, format: int64}
        ready_groups: {type: integer}
        leased_groups: {type: integer}
        delayed_groups: {type: integer}
        parked_groups: {type: integer}
        oldest_at: {$ref: "#/components/schemas/Time"}
        truncated: {type: boolean, description: "There are more groups than were counted, so the counts are lower bounds"}
    Transmission:
      type: object
      description: count consecutive messages, from sequence on, that the far instance has not acknowledged.
      required: [handle, service, far_service, contract, kind, sequence, count, bytes, priority, status, stuck, failures]
      properties:
        handle: {type: string}
        service: {type: string}
        far_service: {type: string}
        far_broker: {type: string}
        address: {type: string}
        contract: {type: string}
        kind: {type: string, enum: [message, end, error, drain, close, check]}
        sequence: {type: integer, format: int64}
        count: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        priority: {type: integer}
        enqueued_at: {$ref: "#/components/schemas/Time"}
        status: {type: string, description: Why the row waits}
        stuck: {type: boolean, description: False while the row merely waits for its acknowledgement or its turn}
        failures: {type: integer}
        retry_at: {$ref: "#/components/schemas/Time"}
    Event:
      type: object
      required: [id, time, kind, message]
      properties:
        id: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        kind: {type: string, example: discarded}
        message: {type: string}
        handle: {type: string}
        conversation_id: {type: string}
        service: {type: string}
        far_service: {type: string}
        queue: {type: string}
        group: {type: string}
        number: {type: integer}
        count: {type: integer, format: int64}
    DialogPage: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Dialog"}}, next_page: {type: string}}}
    GroupPage: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Group"}}, next_page: {type: string}}}
    QueuePage: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Queue"}}, next_page: {type: string}}}
    MessagePage: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Received"}}, next_page: {type: string}}}
    TransmissionPage: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Transmission"}}, next_page: {type: string}}}
    ItemPage: {type: object, required: [items], properties: {items: {type: array, items: {type: object, additionalProperties: true}}, next_page: {type: string}}}
    EventPage: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Event"}}, next_page: {type: string}}}
    Health:
      type: object
      required: [status, name, broker]
      properties:
        status: {type: string}
        name: {type: string}
        broker: {type: string, description: The broker id}
        address: {type: string, description: Where other instances reach this one}
        revision: {type: integer, description: "Absent from the first release; 2 from an instance that can send and keep the audit's receipts"}
        version: {type: string, description: "The build, as parley version names it; absent from the first release"}
        metered: {type: boolean, description: "Each call is billed, as on a stack on AWS"}
        store_id: {type: string, description: "Names the data directory or table, and changes with a restore or a copy; absent from the first release"}
    Caller:
      type: object
      required: [name, time]
      properties:
        name: {type: string, description: "A user of the catalog, an IAM principal, or admin"}
        time: {type: string, format: date-time, description: The instance's clock}
        sees: {type: string, enum: [all, some, none], description: The queues whose status the caller may see. Listings leave out the others.}
    AuditChangePage:
      type: object
      required: [items, warnings]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/AuditChange"}}
        next_page: {type: string}
        warnings:
          type: array
          items: {type: string}
          description: Why changes may be missing. They are on the first page, and on the last of an answer without items.
    AuditChange:
      type: object
      required: [sender, source, table, op, before, after, time, stream, position, ordinal]
      properties:
        sender: {type: string}
        unverified: {type: boolean, description: No certificate confirms the sender's name}
        source: {type: string}
        database: {type: string}
        schema: {type: string}
        table: {type: string}
        op: {type: string, enum: [insert, update, delete, truncate, snapshot, begin_snapshot, gap, ddl]}
        before: {nullable: true, description: The row's image. Its numbers keep every digit.}
        after: {nullable: true, description: The row's image}
        time: {type: string, format: date-time}
        user: {type: string}
        transaction: {type: string}
        key: {description: An object of the row's key columns}
        types: {type: string, description: "The id of the column types, which a ddl row holds"}
        actor: {type: string}
        context:
          type: object
          properties:
            role: {type: string}
            application: {type: string}
            client: {type: string}
            reason: {type: string}
        stream: {type: string}
        position: {type: integer}
        origin: {description: What else the source says of the change}
        ordinal: {type: integer, description: Counts the source's rows in stored order}
        incomplete: {type: boolean, description: The master lacks a piece of the images}
        omitted_bytes: {type: integer, description: The size of images that were too large to return}
    AuditDigest:
      type: object
      required: [format, master, time, heads, certificate, signature]
      properties:
        format: {type: integer}
        master: {type: string}
        time: {type: string, format: date-time}
        heads:
          type: array
          items:
            type: object
            required: [count, hash]
            properties:
              sender: {type: string}
              unverified: {type: boolean}
              source: {type: string}
              journal: {type: boolean, description: Set for the head of the master's own journal}
              count: {type: integer, description: The ordinal of the last row that it stands for}
              hash: {type: string, description: SHA-256 in hexadecimal}
        certificate: {type: string, description: "The master's authority, in PEM"}
        signature: {type: string, format: byte}

    # Operating
    Finding:
      type: object
      required: [level, code, message]
      properties:
        level: {type: string, enum: [error, warning, info]}
        code: {type: string, description: "Stable, for scripts"}
        message: {type: string}
        fix: {type: string}
    Report:
      type: object
      required: [findings]
      properties:
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
    Status:
      type: object
      required: [name, broker, time, findings, queues, services, parked, transmission, peers, transmitting_dialogs]
      properties:
        name: {type: string}
        broker: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        findings: {type: array, description: Empty when all is well, items: {$ref: "#/components/schemas/Finding"}}
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
        services: {type: array, items: {$ref: "#/components/schemas/ServiceStatus"}}
        parked: {type: array, description: The first 20 parked groups, items: {$ref: "#/components/schemas/Group"}}
        transmission: {type: array, description: Sums up at most 500 dialogs, items: {$ref: "#/components/schemas/Backlog"}}
        peers: {type: array, items: {$ref: "#/components/schemas/Peer"}}
        sources: {type: array, description: Those of parley serve --config in the process that answers, items: {$ref: "#/components/schemas/SourceStatus"}}
        oldest_waiting_at: {$ref: "#/components/schemas/Time"}
        transmitting_dialogs: {type: integer}
        trace_until: {$ref: "#/components/schemas/Time"}
        stopped: {$ref: "#/components/schemas/Stop"}
        truncated: {type: boolean, description: "There was more than was read, so counts are lower bounds"}
        problems: {type: array, description: Reported by clients; each is among the findings too, items: {$ref: "#/components/schemas/Problem"}}
    ProblemRequest:
      type: object
      description: A report replaces the one with the same source and code. Give message or clear.
      required: [source, code]
      additionalProperties: false
      properties:
        source: {$ref: "#/components/schemas/Name"}
        code: {type: string, pattern: "^[a-z][a-z0-9_]{0,63}$"}
        queue: {type: string, description: "Reporting needs receive on it, and seeing needs status. Without it both need admin."}
        level: {type: string, enum: [error, warning], description: error if absent}
        message: {type: string, description: "Cut to 2,000 bytes"}
        fix: {type: string, description: "Cut to 2,000 bytes"}
        after_seconds: {type: number, minimum: 0, maximum: 86400, description: "Hides the problem for that long. A client that renews such a report shows only once it has stopped."}
        clear: {type: boolean}
    ProblemResult:
      type: object
      required: [changed]
      properties:
        changed: {type: boolean}
    Problem:
      type: object
      required: [source, code, level, message, since]
      properties:
        source: {type: string}
        code: {type: string}
        queue: {type: string}
        level: {type: string, enum: [error, warning]}
        message: {type: string}
        fix: {type: string}
        since: {$ref: "#/components/schemas/Time"}
    SourceStatus:
      type: object
      required: [name, kind, state, since, restarts]
      properties:
        name: {type: string}
        kind: {type: string, description: "postgres, relay, listen or follow"}
        state: {type: string, enum: [starting, running, failing]}
        since: {$ref: "#/components/schemas/Time"}
        restarts: {type: integer}
        error: {type: string, description: Only an admin sees the cause}
    ServiceStatus:
      type: object
      required: [name, queue, dialogs, leaked, unused, far_services]
      properties:
        name: {type: string}
        queue: {type: string}
        dialogs: {type: object, description: Open dialogs by state, additionalProperties: {type: integer}}
        leaked: {type: integer, description: "Failed or ended by the far side, and not ended here"}
        unused: {type: integer, description: Never carried a message}
        far_services: {type: array, description: From a sample of the dialogs, items: {type: string}}
        idle_keyed: {type: integer, description: "About how many dialogs it began by key have had no send for leak_seconds, if 100 or more"}
    Backlog:
      type: object
      description: What waits for one destination for one reason.
      required: [service, far_service, reason, dialogs, messages, bytes, stuck, handle]
      properties:
        service: {type: string}
        far_service: {type: string}
        address: {type: string}
        reason: {type: string}
        dialogs: {type: integer}
        messages: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        oldest_at: {$ref: "#/components/schemas/Time"}
        stuck: {type: boolean, description: A transmission has failed or gone unanswered}
        handle: {type: string, description: The dialog that has waited longest}
    Peer:
      type: object
      required: [address, services, messages]
      properties:
        address: {type: string}
        broker: {type: string}
        identity: {type: string}
        services: {$ref: "#/components/schemas/Names"}
        messages: {type: integer, format: int64, description: Not yet acknowledged by it}
        reason: {type: string, description: Given if some are stuck}
    DiagnoseRequest:
      description: With initiator, the party from the diagnosis of the initiator's instance, this one is asked as the target.
      type: object
      required: [from, to]
      additionalProperties: false
      properties:
        from: {type: string}
        to: {type: string}
        contract: {type: string, description: DEFAULT if absent}
        broker: {type: string}
        encryption: {type: boolean, description: true if absent}
        initiator: {$ref: "#/components/schemas/Party"}
    Party:
      type: object
      required: [broker]
      properties:
        broker: {type: string}
        address: {type: string}
        certificate: {type: string, description: "What it would show, in PEM form"}
        sealed_for: {type: string, description: The certificate it would encrypt for}
        blocked: {type: boolean, description: It could not send at all}
    Diagnosis:
      type: object
      required: [name, time, party, findings]
      properties:
        name: {type: string}
        time: {type: string, format: date-time}
        party: {$ref: "#/components/schemas/Party"}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        route_address: {type: string}
        route_broker: {type: string}
        messages:
          type: array
          description: The contract as this instance has it
          items:
            type: object
            required: [type, sent_by, validation]
            properties:
              type: {type: string}
              sent_by: {type: string}
              validation: {type: string, description: With a digest of any schema}
    ProbeRequest:
      type: object
      required: [from, to]
      additionalProperties: false
      properties:
        from: {type: string}
        to: {type: string}
        contract: {type: string, description: DEFAULT if absent}
        broker: {type: string}
        encryption: {type: boolean, description: true if absent}
        wait_seconds: {type: number, minimum: 0, maximum: 20, description: 10 if absent}
    ProbeResult:
      type: object
      required: [seconds, findings]
      properties:
        broker: {type: string, description: The one that answered}
        seconds: {type: number}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
    RecoverRequest:
      type: object
      required: [choice]
      additionalProperties: false
      properties:
        choice: {type: string, enum: [resume, error_dialogs, new_id]}
    RecoverResult:
      type: object
      required: [broker, failed]
      properties:
        broker: {type: string}
        failed: {type: integer, description: The dialogs failed so far}
        more: {type: boolean}
    Stop:
      type: object
      description: Why the instance is stopped, and what its consistency check has found.
      required: [cause, since, checked, damaged, check_done]
      properties:
        cause: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        checked: {type: integer}
        damaged: {type: integer}
        damage: {type: array, description: The first 20, items: {type: string}}
        check_done: {type: boolean}
    TraceRequest:
      type: object
      additionalProperties: false
      properties:
        seconds: {type: number, minimum: 0, maximum: 86400, description: 0 switches it off}
    TraceResult:
      type: object
      properties:
        until: {$ref: "#/components/schemas/Time"}
    EndDialogsRequest:
      type: object
      description: At most one of error, cleanup and drain.
      required: [service]
      additionalProperties: false
      properties:
        service: {type: string}
        far_service: {type: string}
        state: {$ref: "#/components/schemas/DialogState"}
        older_than_seconds: {type: number, description: "Since a dialog's failure or its far side's end, and otherwise since its start"}
        error: {$ref: "#/components/schemas/DialogError"}
        cleanup: {type: boolean}
        drain: {type: boolean}
        discard: {type: boolean, description: Also end the dialogs that would lose messages by it}
        dry_run: {type: boolean}
        page: {type: string}
        keyed: {type: boolean, description: Only dialogs that the service began by key; older_than_seconds then counts from the last send too}
    EndedDialog:
      type: object
      required: [handle, far_service, state, discarded]
      properties:
        handle: {type: string}
        far_service: {type: string}
        state: {$ref: "#/components/schemas/DialogState"}
        discarded: {type: integer, format: int64}
        skipped: {type: string, description: Why the dialog is left as it is}
    EndedDialogPage: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/EndedDialog"}}, next_page: {type: string}}}

    # Activation
    SecretRequest:
      type: object
      required: [queue]
      additionalProperties: false
      properties:
        queue: {type: string}
        retire: {type: string, description: "The current secret, to have it replaced. Calls then carry both signatures for 24 hours."}
    SecretResult:
      type: object
      required: [secret]
      properties:
        secret: {type: string}

    # The catalog, which catalog.md explains
    Name: {type: string, minLength: 1, maxLength: 128}
    Names: {type: array, items: {type: string}}
    Switch: {type: string, enum: ["on", "off"]}
    Catalog:
      type: object
      additionalProperties: false
      properties:
        message_types: {type: array, items: {$ref: "#/components/schemas/CatalogMessageType"}}
        contracts: {type: array, items: {$ref: "#/components/schemas/CatalogContract"}}
        queues: {type: array, items: {$ref: "#/components/schemas/CatalogQueue"}}
        services: {type: array, items: {$ref: "#/components/schemas/CatalogService"}}
        routes: {type: array, items: {$ref: "#/components/schemas/CatalogRoute"}}
        priorities: {type: array, items: {$ref: "#/components/schemas/CatalogPriority"}}
        tables: {type: array, items: {$ref: "#/components/schemas/CatalogTable"}}
        event_notifications: {type: array, items: {$ref: "#/components/schemas/CatalogEventNotification"}}
        authority: {type: boolean, description: This instance signs certificates for its members}
        transport: {$ref: "#/components/schemas/CatalogTransport"}
        users: {type: array, items: {$ref: "#/components/schemas/CatalogUser"}}
        certificates: {type: array, items: {$ref: "#/components/schemas/CatalogCertificate"}}
        bindings: {type: array, items: {$ref: "#/components/schemas/CatalogBinding"}}
        grants: {type: array, items: {$ref: "#/components/schemas/CatalogGrant"}}
    CatalogMessageType:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        validation: {type: string, enum: [none, empty, json, json_schema, well_formed_xml], description: none if absent}
        schema: {description: An inline JSON Schema that refers only to itself}
    CatalogContract:
      type: object
      required: [name, messages]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        messages: {type: object, description: Who may send each message type, additionalProperties: {type: string, enum: [initiator, target, any]}}
    CatalogQueue:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        status: {$ref: "#/components/schemas/Switch"}
        retention: {type: boolean}
        poison: {type: string, enum: [park, disable_queue, "off"], description: park if absent}
        activation: {$ref: "#/components/schemas/CatalogActivation"}
        database: {type: string, description: "The SQL Server database that it was imported from. Kept if absent, and changed only with prune."}
        max_attempts: {type: integer, minimum: 1, maximum: 10000, description: "The failures in a row that set off the poison policy. 5 if absent."}
    CatalogActivation:
      type: object
      description: One of function, url, builtin and procedure.
      additionalProperties: false
      properties:
        function: {type: string}
        url: {type: string}
        builtin: {type: string}
        max_readers: {type: integer, minimum: 0, maximum: 32767, description: 1 if absent}
        max_messages: {type: integer, minimum: 1, maximum: 1000, description: 100 if absent}
        timeout_seconds: {type: integer, minimum: 1, maximum: 780, description: 300 if absent}
        user: {type: string, description: Whose rights the handler's commits have}
        status: {$ref: "#/components/schemas/Switch"}
        procedure: {type: string, description: A PostgreSQL procedure that the relay of source calls}
        source: {type: string, description: Required with procedure}
    CatalogService:
      type: object
      required: [name, queue]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        queue: {type: string}
        contracts: {$ref: "#/components/schemas/Names"}
        send: {type: array, description: "Who may begin dialogs with it: users, members or public", items: {type: string}}
        identity: {type: string, description: "The name under which it speaks to other instances, if not the instance's own"}
    CatalogRoute:
      type: object
      required: [name, address]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        service: {type: string, maxLength: 256}
        broker: {type: string}
        address: {type: string, description: "LOCAL, TRANSPORT, an instance's URL or an SQS FIFO queue's URL"}
        allow: {type: array, description: The return addresses that a TRANSPORT route vouches for, items: {type: string}}
        status: {$ref: "#/components/schemas/Switch"}
        lifetime_seconds: {type: integer, minimum: 1, maximum: 2147483647}
        expires_at: {$ref: "#/components/schemas/Time"}
        peer: {type: string, description: "The user who holds the instance at address, to whom frames prove this hop"}
        mirror_address: {type: string, description: Not supported; refused by name}
    CatalogPriority:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        contract: {type: string}
        local_service: {type: string}
        remote_service: {type: string}
        level: {type: integer, minimum: 1, maximum: 10, description: 5 if absent}
    CatalogTable:
      type: object
      required: [name, key]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        key: {type: array, minItems: 1, maxItems: 2, items: {type: string}}
        dynamodb: {type: string, description: "On AWS, the name of your own table"}
    CatalogEventNotification:
      type: object
      required: [name, events, service]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        events:
          type: array
          items: {type: string, enum: [catalog_changed, queue_activation, queue_disabled, group_parked, activation_failed, undeliverable, certificate_expiring]}
        queue: {type: string, description: Only the events of this queue}
        service: {type: string, description: "Who is told, here or on another instance"}
        broker: {type: string}
        encryption: {type: boolean}
    CatalogTransport:
      type: object
      additionalProperties: false
      properties:
        allow: {type: array, description: "Who may deliver frames: users, members or public", items: {type: string}}
        forwarding: {type: boolean}
        max_hops: {type: integer, description: 8 if absent}
    CatalogUser:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        tokens: {type: array, description: "Digests of bearer tokens, as sha256:HEX", items: {type: string}}
        principals: {type: array, description: ARNs of IAM users and roles, items: {type: string}}
    CatalogCertificate:
      type: object
      required: [name, user, pem]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        user: {type: string, description: "Who the holder is here; under an authority, the holder of the name N is user/N"}
        pem: {type: string}
        master: {type: boolean, description: The authority of an instance that this one has joined}
        status: {type: string}
    CatalogBinding:
      type: object
      required: [name, service, user]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        service: {type: string}
        user: {type: string, description: Who must hold the far service}
        anonymous: {type: boolean, description: Not supported; refused by name}
    CatalogGrant:
      type: object
      description: Rights to one of a queue, a service and a table, where * is all, or with none of them to the instance.
      required: [name, user, rights]
      additionalProperties: false
      properties:
        name: {$ref: "#/components/schemas/Name"}
        user: {type: string}
        rights: {type: array, items: {type: string, enum: [receive, status, send, read, write, admin]}}
        queue: {type: string}
        service: {type: string}
        table: {type: string}
    ApplyResult:
      type: object
      required: [version, changes]
      properties:
        version: {type: integer, format: int64}
        changes:
          type: array
          items:
            type: object
            required: [action, kind, name]
            properties:
              action: {type: string, enum: [create, update, drop]}
              kind: {type: string}
              name: {type: string}
