message_types:
  - {name: Order, validation: json}
  - {name: Outcome, validation: json}
contracts:
  - {name: Ordering, messages: {Order: initiator, Outcome: target}}
queues:
  - {name: customers, activation: {procedure: hear_outcome, source: shop, max_readers: 2}, max_attempts: 20}
  - {name: orders, activation: {procedure: take_order, source: shop, max_readers: 4}, max_attempts: 20}
services:
  - {name: Customer, queue: customers}
  - {name: Orders, queue: orders, contracts: [Ordering]}
