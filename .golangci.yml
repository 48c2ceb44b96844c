version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, gocognit, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    # Imports run one way: homes, then the features, inspect, broker, trust and state, txn, ports, rules.
    depguard:
      rules:
        rules:
          files: ["**/pkg/internal/rules/**", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/ports, desc: the rules do no I/O}
            - {pkg: github.com/parleymq/parley/pkg/internal/broker, desc: the rules do no I/O}
            - {pkg: os$, desc: the rules do no I/O}
            - {pkg: net/http, desc: the rules do no I/O}
        below-the-engine:
          files: ["**/pkg/internal/ports/**", "**/pkg/internal/kit/**", "**/pkg/internal/files/**", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/broker, desc: the engine builds on these}
        txn:
          files: ["**/pkg/internal/broker/txn/*.go", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/broker, desc: txn knows no dialog}
            - {pkg: github.com/parleymq/parley/pkg/internal/rules/dialog, desc: txn knows no dialog}
            - {pkg: github.com/parleymq/parley/pkg/internal/rules/wire, desc: txn knows no dialog}
        state:
          files: ["**/pkg/internal/broker/state/*.go", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/broker$, desc: state needs only txn}
            - {pkg: github.com/parleymq/parley/pkg/internal/broker/trust, desc: state needs only txn}
            - {pkg: github.com/parleymq/parley/pkg/internal/broker/inspect, desc: state needs only txn}
        trust:
          files: ["**/pkg/internal/broker/trust/*.go", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/broker$, desc: trust needs only txn}
            - {pkg: github.com/parleymq/parley/pkg/internal/broker/state, desc: trust needs only txn}
            - {pkg: github.com/parleymq/parley/pkg/internal/broker/inspect, desc: trust needs only txn}
        link:
          files: ["**/pkg/internal/broker/link/**", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/broker$, desc: the engine builds on link}
            - {pkg: github.com/parleymq/parley/pkg/internal/broker/inspect, desc: the engine builds on link}
        engine:
          files: ["**/pkg/internal/broker/*.go", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/broker/inspect, desc: inspect builds on the engine}
        below-the-features:
          files: ["**/pkg/internal/rules/**", "**/pkg/internal/ports/**", "**/pkg/internal/kit/**", "**/pkg/internal/files/**", "**/pkg/internal/broker/**", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/activation, desc: the features build on these}
            - {pkg: github.com/parleymq/parley/pkg/internal/api, desc: the features build on these}
            - {pkg: github.com/parleymq/parley/pkg/internal/audit, desc: the features build on these}
            - {pkg: github.com/parleymq/parley/pkg/internal/console, desc: the features build on these}
            - {pkg: github.com/parleymq/parley/pkg/internal/homes, desc: the features build on these}
        audit:
          files: ["**/pkg/internal/audit/**", "!**/audittest/*.go", "!$test"]
          deny:
            - {pkg: github.com/parleymq/parley/pkg/internal/broker, desc: the audit uses the broker as an application does}
            - {pkg: github.com/parleymq/parley/pkg/internal/homes, desc: the audit uses the broker as an application does}
        aws-sdk:
          files: ["**/pkg/internal/**", "!**/pkg/internal/ports/**", "!**/pkg/internal/homes/**", "!**/pkg/internal/tests/**", "!**/lambdainvoker/*.go", "!$test"]
          deny:
            - {pkg: github.com/aws/aws-sdk-go-v2, desc: only adapters and homes use the SDK}
    errcheck:
      # Closing something that was only read, and printing, have no failure worth handling.
      exclude-functions:
        - (io.Closer).Close
        - (*os.File).Close
        - (net.Listener).Close
        - (*github.com/cockroachdb/pebble/v2.Batch).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: unused-parameter
        - name: var-naming
    staticcheck:
      dot-import-whitelist: [github.com/parleymq/parley/internal/check, github.com/parleymq/parley/pkg/internal/tests/brokertest]
formatters:
  enable: [gofmt]
