# What the shop and the bank both apply.
message_types:
  - {name: Charge, validation: json}
  - {name: Refund, validation: json}
  - {name: Charged, validation: empty}
  - {name: Declined, validation: empty}
contracts:
  - {name: Paying, messages: {Charge: initiator, Refund: initiator, Charged: target, Declined: target}}
