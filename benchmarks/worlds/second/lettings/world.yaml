# A letting agency's flats, leases and rent receipts.

real: backend.py:Lettings

rules:
- A JSON reply has success and data, or success, code and message.
- A deposit is two months' rent.
- Leases and receipts are numbered in sequence.

state:
  units:
    G121: {code: G121, building: Grove Place, bedrooms: 4, rent: 1720, vacant: true}
    G233: {code: G233, building: Grove Place, bedrooms: 2, rent: 1220, vacant: false}
    G256: {code: G256, building: Grove Place, bedrooms: 2, rent: 1080, vacant: false}
    G308: {code: G308, building: Grove Place, bedrooms: 2, rent: 1380, vacant: true}
    G349: {code: G349, building: Grove Place, bedrooms: 1, rent: 990, vacant: false}
    G362: {code: G362, building: Grove Place, bedrooms: 3, rent: 1540, vacant: true}
    D138: {code: D138, building: Dover Mews, bedrooms: 4, rent: 1850, vacant: true}
    D151: {code: D151, building: Dover Mews, bedrooms: 1, rent: 820, vacant: false}
    D176: {code: D176, building: Dover Mews, bedrooms: 4, rent: 1700, vacant: false}
    D259: {code: D259, building: Dover Mews, bedrooms: 2, rent: 1250, vacant: false}
    D270: {code: D270, building: Dover Mews, bedrooms: 4, rent: 1780, vacant: false}
    D409: {code: D409, building: Dover Mews, bedrooms: 3, rent: 1230, vacant: false}
    F101: {code: F101, building: Foundry Yard, bedrooms: 4, rent: 1710, vacant: true}
    F108: {code: F108, building: Foundry Yard, bedrooms: 2, rent: 1360, vacant: false}
    F148: {code: F148, building: Foundry Yard, bedrooms: 3, rent: 1650, vacant: false}
    F305: {code: F305, building: Foundry Yard, bedrooms: 1, rent: 720, vacant: false}
    F381: {code: F381, building: Foundry Yard, bedrooms: 2, rent: 1050, vacant: true}
    F414: {code: F414, building: Foundry Yard, bedrooms: 2, rent: 1240, vacant: false}
  leases:
    lease_1:
      leaseId: lease_1
      unit: G256
      tenant: {name: Stefan Ito, email: sito@example.org}
      months: 6
      deposit: 2160
      owed: 3240
      active: true
    lease_2:
      leaseId: lease_2
      unit: F414
      tenant: {name: Vera Engel, email: vengel@example.org}
      months: 12
      deposit: 2480
      owed: 0
      active: true
    lease_3:
      leaseId: lease_3
      unit: D270
      tenant: {name: Wes Gill, email: wgill@example.org}
      months: 12
      deposit: 3560
      owed: 5340
      active: true
    lease_4:
      leaseId: lease_4
      unit: F148
      tenant: {name: Quentin Engel, email: qengel@example.org}
      months: 6
      deposit: 3300
      owed: 1650
      active: true
    lease_5:
      leaseId: lease_5
      unit: D176
      tenant: {name: Priya Abbott, email: pabbott@example.org}
      months: 24
      deposit: 3400
      owed: 1700
      active: true
    lease_6:
      leaseId: lease_6
      unit: D151
      tenant: {name: Umar Bianchi, email: ubianchi@example.org}
      months: 6
      deposit: 1640
      owed: 820
      active: true
    lease_7:
      leaseId: lease_7
      unit: G233
      tenant: {name: Priya Abbott, email: pabbott@example.org}
      months: 6
      deposit: 2440
      owed: 3660
      active: true
    lease_8:
      leaseId: lease_8
      unit: G349
      tenant: {name: Tomoko Ito, email: tito@example.org}
      months: 12
      deposit: 1980
      owed: 2970
      active: true
    lease_9:
      leaseId: lease_9
      unit: F108
      tenant: {name: Quentin Doyle, email: qdoyle@example.org}
      months: 24
      deposit: 2720
      owed: 4080
      active: true
    lease_10:
      leaseId: lease_10
      unit: F305
      tenant: {name: Tomoko Engel, email: tengel@example.org}
      months: 12
      deposit: 1440
      owed: 1440
      active: true
    lease_11:
      leaseId: lease_11
      unit: D409
      tenant: {name: Stefan Bianchi, email: sbianchi@example.org}
      months: 12
      deposit: 2460
      owed: 3690
      active: true
    lease_12:
      leaseId: lease_12
      unit: D259
      tenant: {name: Oscar Haddad, email: ohaddad@example.org}
      months: 24
      deposit: 2500
      owed: 1250
      active: true
  receipts:
  - {receiptNo: 34953, leaseId: lease_3, amount: 1780, method: cash}
  - {receiptNo: 34954, leaseId: lease_9, amount: 1360, method: transfer}
  - {receiptNo: 34955, leaseId: lease_2, amount: 1240, method: transfer}
  - {receiptNo: 34956, leaseId: lease_3, amount: 1780, method: transfer}
  - {receiptNo: 34957, leaseId: lease_10, amount: 720, method: cash}
  - {receiptNo: 34958, leaseId: lease_4, amount: 1650, method: transfer}
  - {receiptNo: 34959, leaseId: lease_10, amount: 720, method: cash}
  - {receiptNo: 34960, leaseId: lease_2, amount: 1240, method: cash}
  - {receiptNo: 34961, leaseId: lease_2, amount: 1240, method: transfer}
  - {receiptNo: 34962, leaseId: lease_9, amount: 1360, method: card}
  - {receiptNo: 34963, leaseId: lease_1, amount: 1080, method: transfer}
  - {receiptNo: 34964, leaseId: lease_7, amount: 1220, method: card}
  - {receiptNo: 34965, leaseId: lease_11, amount: 1230, method: transfer}
  - {receiptNo: 34966, leaseId: lease_7, amount: 1220, method: transfer}

tools:
- name: get_unit
  description: Get a unit and its active lease, if it has one.
  parameters:
    type: object
    properties:
      unit: {type: string}
    required: [unit]
    additionalProperties: false
  reads: [units, leases]
  writes: []
- name: search_vacancies
  description: Find vacant units, the cheapest first, three to a page.
  parameters:
    type: object
    properties:
      min_bedrooms: {type: integer, default: 0}
      max_rent: {type: integer}
      page: {type: integer, default: 1, minimum: 1}
    additionalProperties: false
  reads: [units]
  writes: []
- name: list_arrears
  description: List the leases that owe at least this much, the largest debt first.
  parameters:
    type: object
    properties:
      at_least: {type: integer, default: 1}
    additionalProperties: false
  reads: [leases]
  writes: []
- name: rent_roll
  description: Summarise a building's occupancy and monthly rent.
  parameters:
    type: object
    properties:
      building: {type: string}
    required: [building]
    additionalProperties: false
  reads: [units]
  writes: []
- name: sign_lease
  description: Let a vacant unit for at least six months. The first month's rent is owed at once.
  parameters:
    type: object
    properties:
      unit: {type: string}
      name: {type: string}
      email: {type: string}
      months: {type: integer, default: 12}
    required: [unit, name, email]
    additionalProperties: false
  reads: [units, leases]
  writes: [units, leases]
- name: record_receipt
  description: Record a payment of rent.
  parameters:
    type: object
    properties:
      lease_id: {type: string}
      amount: {type: integer}
      method:
        type: string
        enum: [transfer, card, cash]
    required: [lease_id, amount, method]
    additionalProperties: false
  reads: [leases, receipts]
  writes: [leases, receipts]
- name: void_receipt
  description: Delete a receipt, so that its amount is owed again.
  parameters:
    type: object
    properties:
      receipt_no: {type: integer}
    required: [receipt_no]
    additionalProperties: false
  reads: [leases, receipts]
  writes: [leases, receipts]
- name: end_lease
  description: End a lease and free its unit. Any debt is taken from the deposit, and the rest is
    refunded.
  parameters:
    type: object
    properties:
      lease_id: {type: string}
    required: [lease_id]
    additionalProperties: false
  reads: [leases]
  writes: [leases, units]
- name: set_rent
  description: Change a unit's rent. The rent of an occupied unit can rise by at most 10%.
  parameters:
    type: object
    properties:
      unit: {type: string}
      rent: {type: integer}
    required: [unit, rent]
    additionalProperties: false
  reads: [units]
  writes: [units]

tasks:
- id: move-in
  type: action
  task: Let the cheapest vacant unit with at least two bedrooms to Mara Finch (mfinch@example.org)
    for 12 months.
  checks:
  - added: leases
    matching:
      unit: F381
      months: 12
      tenant: {name: Mara Finch, email: mfinch@example.org}
  - {path: /units/F381/vacant, equals: false}
  solution:
  - name: search_vacancies
    arguments: {min_bedrooms: 2}
  - name: sign_lease
    arguments: {unit: $1/data/units/0/code, name: Mara Finch, email: mfinch@example.org}
- id: pay-up
  type: action
  task: The tenant of G256 has paid all that they owe, by card. Record it.
  checks:
  - added: receipts
    matching: {leaseId: lease_1, amount: 3240, method: card}
  - {path: /leases/lease_1/owed, equals: 0}
  solution:
  - name: get_unit
    arguments: {unit: G256}
  - name: record_receipt
    arguments: {lease_id: $1/data/lease/leaseId, amount: $1/data/lease/owed, method: card}
- id: largest-debt
  type: question
  task: Which tenant owes the most?
  checks:
  - {answer: Wes Gill}
  solution:
  - name: list_arrears
    arguments: {}
  - name: final_answer
    arguments: {answer: $1/data/0/tenant}
