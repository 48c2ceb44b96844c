# The shop's instance joins this one.
authority: true
routes:
  - {name: members, address: TRANSPORT}
queues:
  - {name: payments, activation: {procedure: take_payment, source: bank, max_readers: 4}, max_attempts: 20}
services:
  - {name: Bank, queue: payments, contracts: [Paying], send: [members]}
