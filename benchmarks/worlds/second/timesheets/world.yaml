# Time tracking and billing at a consultancy.

real: backend.py:Timesheets

rules:
- A new entry gets the highest number plus one. An invoice's number follows the last invoice's.
- Billing writes the invoice's number on each entry that it covers.

state:
  staff:
  - {username: gpark, full_name: Gus Park, grade: partner}
  - {username: lvoss, full_name: Lola Voss, grade: partner}
  - {username: aortiz, full_name: Anil Ortiz, grade: junior}
  - {username: ereid, full_name: Erik Reid, grade: senior}
  - {username: hwebb, full_name: Hye Webb, grade: junior}
  - {username: dtoth, full_name: Dora Toth, grade: partner}
  - {username: cmoss, full_name: Colm Moss, grade: junior}
  - {username: kyoon, full_name: Karl Yoon, grade: partner}
  - {username: fudo, full_name: Fay Udo, grade: senior}
  - {username: izima, full_name: Ivo Zima, grade: senior}
  projects:
  - code: ISO66
    client: Isobar Ltd
    rate: 90
    team: [hwebb, gpark, fudo]
  - code: BEX61
    client: Bexley Ltd
    rate: 110
    team: [gpark, kyoon, dtoth]
  - code: FAT51
    client: Fathom Ltd
    rate: 110
    team: [lvoss, ereid, fudo]
  - code: GAN28
    client: Gannet Ltd
    rate: 130
    team: [kyoon, lvoss, fudo]
  - code: COR75
    client: Corvid Ltd
    rate: 160
    team: [lvoss, hwebb]
  - code: EMB47
    client: Ember Ltd
    rate: 210
    team: [lvoss, fudo, dtoth]
  - code: JUN79
    client: Juniper Ltd
    rate: 160
    team: [izima]
  - code: DUN85
    client: Dunlin Ltd
    rate: 170
    team: [kyoon, lvoss]
  entries:
  - {entry: 370, username: hwebb, project: COR75, day: '2026-06-22', hours: 4.0, invoice: INV-2026-295}
  - {entry: 416, username: fudo, project: EMB47, day: '2026-06-20', hours: 1.0, invoice: INV-2026-296}
  - {entry: 665, username: lvoss, project: EMB47, day: '2026-06-01', hours: 2.0, invoice: INV-2026-297}
  - {entry: 757, username: kyoon, project: BEX61, day: '2026-06-26', hours: 2.0, invoice: INV-2026-298}
  - {entry: 835, username: izima, project: JUN79, day: '2026-06-26', hours: 0.5, invoice: INV-2026-299}
  - {entry: 1166, username: fudo, project: GAN28, day: '2026-06-21', hours: 0.5, invoice: INV-2026-300}
  - {entry: 1325, username: gpark, project: BEX61, day: '2026-06-21', hours: 0.5, invoice: INV-2026-301}
  - {entry: 1606, username: gpark, project: BEX61, day: '2026-06-12', hours: 3.5, invoice: INV-2026-302}
  - {entry: 1629, username: dtoth, project: BEX61, day: '2026-06-01', hours: 0.5, invoice: null}
  - {entry: 1651, username: fudo, project: GAN28, day: '2026-06-04', hours: 1.5, invoice: null}
  - {entry: 1862, username: kyoon, project: DUN85, day: '2026-06-22', hours: 2.0, invoice: null}
  - {entry: 2029, username: gpark, project: ISO66, day: '2026-06-20', hours: 4.5, invoice: null}
  - {entry: 2083, username: gpark, project: BEX61, day: '2026-06-08', hours: 2.5, invoice: null}
  - {entry: 2230, username: kyoon, project: BEX61, day: '2026-06-14', hours: 2.5, invoice: null}
  - {entry: 2357, username: fudo, project: FAT51, day: '2026-06-15', hours: 0.5, invoice: null}
  - {entry: 2478, username: hwebb, project: ISO66, day: '2026-06-23', hours: 5.0, invoice: null}
  - {entry: 3305, username: izima, project: JUN79, day: '2026-06-12', hours: 2.0, invoice: null}
  - {entry: 3535, username: kyoon, project: DUN85, day: '2026-06-23', hours: 5.0, invoice: null}
  - {entry: 4003, username: fudo, project: GAN28, day: '2026-06-06', hours: 0.5, invoice: null}
  - {entry: 4374, username: fudo, project: FAT51, day: '2026-06-09', hours: 3.0, invoice: null}
  - {entry: 4397, username: kyoon, project: BEX61, day: '2026-06-22', hours: 5.0, invoice: null}
  - {entry: 4528, username: ereid, project: FAT51, day: '2026-06-22', hours: 0.5, invoice: null}
  - {entry: 4848, username: izima, project: JUN79, day: '2026-06-21', hours: 5.0, invoice: null}
  - {entry: 4931, username: dtoth, project: EMB47, day: '2026-06-09', hours: 3.5, invoice: null}
  invoices:
  - {number: INV-2026-295, project: COR75, amount: 640.0, paid: false}
  - {number: INV-2026-296, project: EMB47, amount: 210.0, paid: true}
  - {number: INV-2026-297, project: EMB47, amount: 420.0, paid: false}
  - {number: INV-2026-298, project: BEX61, amount: 220.0, paid: true}
  - {number: INV-2026-299, project: JUN79, amount: 80.0, paid: true}
  - {number: INV-2026-300, project: GAN28, amount: 65.0, paid: false}
  - {number: INV-2026-301, project: BEX61, amount: 55.0, paid: true}
  - {number: INV-2026-302, project: BEX61, amount: 385.0, paid: false}

tools:
- name: staff_profile
  description: Show a consultant and the codes of the projects that they are on.
  parameters:
    type: object
    properties:
      username: {type: string}
    required: [username]
    additionalProperties: false
  reads: [staff, projects]
  writes: []
- name: find_entries
  description: Find time entries, sorted by day. Returns the first five, and the hours of all that
    match.
  parameters:
    type: object
    properties:
      username: {type: string}
      project: {type: string}
      since: {type: string}
      order:
        type: string
        enum: [asc, desc]
        default: desc
    additionalProperties: false
  reads: [entries]
  writes: []
- name: hours_by_person
  description: Add up each person's hours on a project.
  parameters:
    type: object
    properties:
      project: {type: string}
    required: [project]
    additionalProperties: false
  reads: [projects, entries]
  writes: []
- name: list_invoices
  description: List invoices with their clients, the latest first, four to a page.
  parameters:
    type: object
    properties:
      unpaid_only: {type: boolean, default: false}
      page: {type: integer, default: 1, minimum: 1}
    additionalProperties: false
  reads: [invoices, projects]
  writes: []
- name: log_time
  description: Log hours on a project for a member of its team. Nobody can log more than 10 hours
    in a day.
  parameters:
    type: object
    properties:
      username: {type: string}
      project: {type: string}
      day: {type: string}
      hours: {type: number}
    required: [username, project, day, hours]
    additionalProperties: false
  reads: [staff, projects, entries]
  writes: [entries]
- name: delete_entry
  description: Delete a time entry that has not been billed.
  parameters:
    type: object
    properties:
      entry: {type: integer}
    required: [entry]
    additionalProperties: false
  reads: [entries]
  writes: [entries]
- name: add_to_team
  description: Put a consultant on a project.
  parameters:
    type: object
    properties:
      project: {type: string}
      username: {type: string}
    required: [project, username]
    additionalProperties: false
  reads: [projects, staff]
  writes: [projects]
- name: bill_project
  description: Invoice all of a project's unbilled hours at the project's rate.
  parameters:
    type: object
    properties:
      project: {type: string}
    required: [project]
    additionalProperties: false
  reads: [projects, entries, invoices]
  writes: [entries, invoices]
- name: mark_paid
  description: Mark an invoice as paid.
  parameters:
    type: object
    properties:
      number: {type: string}
    required: [number]
    additionalProperties: false
  reads: [invoices]
  writes: [invoices]

tasks:
- id: join
  type: action
  task: Put lvoss on project ISO66, and log 3.5 hours for them on it on 2027-01-04.
  checks:
  - path: /projects/0/team
    equals: [hwebb, gpark, fudo, lvoss]
  - added: entries
    matching: {username: lvoss, project: ISO66, day: '2027-01-04', hours: 3.5}
  solution:
  - name: add_to_team
    arguments: {project: ISO66, username: lvoss}
  - name: log_time
    arguments: {username: lvoss, project: ISO66, day: '2027-01-04', hours: 3.5}
- id: paid
  type: action
  task: Invoice INV-2026-295 has been paid. Record that.
  checks:
  - {path: /invoices/0/paid, equals: true}
  solution:
  - name: mark_paid
    arguments: {number: INV-2026-295}
- id: hours
  type: question
  task: How many hours has hwebb logged in all?
  checks:
  - {answer: 9.0}
  solution:
  - name: find_entries
    arguments: {username: hwebb}
  - name: final_answer
    arguments: {answer: $1/hours}
