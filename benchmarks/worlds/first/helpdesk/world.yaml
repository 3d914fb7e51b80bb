# An IT helpdesk with tickets, technicians and comments.

real: backend.py:Helpdesk

rules:
- New tickets and comments take their ids from next_ids.
- A ticket goes from new to assigned to resolved.
- A technician's load is the number of their tickets that have the status assigned.

state:
  technicians:
  - {id: 62, name: Goran, queue: accounts, on_duty: true}
  - {id: 63, name: Milo, queue: network, on_duty: false}
  - {id: 64, name: Amara, queue: hardware, on_duty: true}
  - {id: 65, name: Emil, queue: accounts, on_duty: true}
  - {id: 66, name: Idris, queue: network, on_duty: true}
  - {id: 67, name: Hana, queue: hardware, on_duty: true}
  - {id: 68, name: Dalia, queue: accounts, on_duty: true}
  - {id: 69, name: Chen, queue: network, on_duty: false}
  tickets:
  - {id: 5362, subject: Mailbox is very slow, requester: lena@example.com, queue: hardware, priority: 1,
    status: assigned, assignee: 64, minutes: 0}
  - {id: 5363, subject: Calendar needs setting up, requester: boris@example.com, queue: accounts,
    priority: 3, status: assigned, assignee: 65, minutes: 0}
  - {id: 5364, subject: Monitor needs setting up, requester: kit@example.com, queue: network, priority: 2,
    status: resolved, assignee: 66, minutes: 155}
  - {id: 5365, subject: Mailbox is very slow, requester: milo@example.com, queue: hardware, priority: 1,
    status: resolved, assignee: 67, minutes: 30}
  - {id: 5366, subject: VPN needs setting up, requester: hana@example.com, queue: accounts, priority: 3,
    status: resolved, assignee: 68, minutes: 80}
  - {id: 5367, subject: Printer keeps disconnecting, requester: jo@example.com, queue: network, priority: 2,
    status: assigned, assignee: 69, minutes: 0}
  - {id: 5368, subject: Laptop needs setting up, requester: hana@example.com, queue: accounts, priority: 1,
    status: assigned, assignee: 62, minutes: 0}
  - {id: 5369, subject: Monitor needs setting up, requester: hana@example.com, queue: network, priority: 1,
    status: new, assignee: null, minutes: 0}
  - {id: 5370, subject: Mailbox is very slow, requester: idris@example.com, queue: hardware, priority: 3,
    status: assigned, assignee: 64, minutes: 0}
  - {id: 5371, subject: Mailbox shows an error, requester: boris@example.com, queue: accounts, priority: 4,
    status: assigned, assignee: 65, minutes: 0}
  - {id: 5372, subject: Wifi will not start, requester: chen@example.com, queue: network, priority: 2,
    status: assigned, assignee: 66, minutes: 0}
  - {id: 5373, subject: VPN needs setting up, requester: kit@example.com, queue: hardware, priority: 3,
    status: assigned, assignee: 67, minutes: 0}
  - {id: 5374, subject: Printer is very slow, requester: kit@example.com, queue: accounts, priority: 2,
    status: resolved, assignee: 68, minutes: 50}
  - {id: 5375, subject: Printer needs setting up, requester: kit@example.com, queue: network, priority: 4,
    status: new, assignee: null, minutes: 0}
  - {id: 5376, subject: Wifi keeps disconnecting, requester: kit@example.com, queue: accounts, priority: 4,
    status: assigned, assignee: 62, minutes: 0}
  - {id: 5377, subject: Calendar shows an error, requester: kit@example.com, queue: network, priority: 3,
    status: assigned, assignee: 63, minutes: 0}
  - {id: 5378, subject: Monitor needs setting up, requester: boris@example.com, queue: hardware, priority: 4,
    status: new, assignee: null, minutes: 0}
  - {id: 5379, subject: Wifi keeps disconnecting, requester: amara@example.com, queue: accounts, priority: 3,
    status: assigned, assignee: 65, minutes: 0}
  comments:
  - {id: 716, ticket_id: 5365, body: Restart did not help., internal: false}
  - {id: 717, ticket_id: 5367, body: Waiting for a part., internal: false}
  - {id: 718, ticket_id: 5363, body: Asked for a screenshot., internal: false}
  - {id: 719, ticket_id: 5369, body: Asked for a screenshot., internal: false}
  - {id: 720, ticket_id: 5379, body: 'Any news?', internal: false}
  - {id: 721, ticket_id: 5362, body: Asked for a screenshot., internal: false}
  - {id: 722, ticket_id: 5365, body: Seen on floor 2., internal: true}
  - {id: 723, ticket_id: 5365, body: Asked for a screenshot., internal: false}
  - {id: 724, ticket_id: 5368, body: Restart did not help., internal: false}
  - {id: 725, ticket_id: 5377, body: Restart did not help., internal: false}
  - {id: 726, ticket_id: 5363, body: Asked for a screenshot., internal: false}
  - {id: 727, ticket_id: 5365, body: Waiting for a part., internal: true}
  - {id: 728, ticket_id: 5364, body: Waiting for a part., internal: false}
  - {id: 729, ticket_id: 5367, body: Asked for a screenshot., internal: false}
  next_ids: {ticket: 5380, comment: 730}

tools:
- name: get_ticket
  description: Get a ticket and its comments.
  parameters:
    type: object
    properties:
      ticket_id: {type: integer}
    required: [ticket_id]
    additionalProperties: false
  reads: [tickets, comments]
  writes: []
- name: list_tickets
  description: List tickets, the most urgent first (priority 1), and then the newest first.
  parameters:
    type: object
    properties:
      status:
        type: string
        enum: [new, assigned, resolved]
      keyword: {type: string}
      limit: {type: integer, default: 5, minimum: 1}
      offset: {type: integer, default: 0, minimum: 0}
    additionalProperties: false
  reads: [tickets]
  writes: []
- name: list_technicians
  description: List the technicians of a queue, with the number of tickets that each is working on.
  parameters:
    type: object
    properties:
      queue:
        type: string
        enum: [network, hardware, accounts]
    required: [queue]
    additionalProperties: false
  reads: [technicians, tickets]
  writes: []
- name: queue_report
  description: Count a queue's tickets by status.
  parameters:
    type: object
    properties:
      queue:
        type: string
        enum: [network, hardware, accounts]
    required: [queue]
    additionalProperties: false
  reads: [tickets]
  writes: []
- name: open_ticket
  description: Open a ticket for a requester's email address. Priority runs from 1 to 4.
  parameters:
    type: object
    properties:
      subject: {type: string}
      requester: {type: string}
      queue:
        type: string
        enum: [network, hardware, accounts]
      priority: {type: integer, default: 3}
    required: [subject, requester, queue]
    additionalProperties: false
  reads: [next_ids]
  writes: [tickets, next_ids]
- name: assign_ticket
  description: Give an unresolved ticket to a technician who is on duty and has fewer than three tickets.
  parameters:
    type: object
    properties:
      ticket_id: {type: integer}
      technician_id: {type: integer}
    required: [ticket_id, technician_id]
    additionalProperties: false
  reads: [tickets, technicians]
  writes: [tickets]
- name: add_comment
  description: Comment on a ticket.
  parameters:
    type: object
    properties:
      ticket_id: {type: integer}
      body: {type: string}
      internal: {type: boolean, default: false}
    required: [ticket_id, body]
    additionalProperties: false
  reads: [tickets, next_ids]
  writes: [comments, next_ids]
- name: delete_comment
  description: Delete a comment.
  parameters:
    type: object
    properties:
      comment_id: {type: integer}
    required: [comment_id]
    additionalProperties: false
  reads: [comments]
  writes: [comments]
- name: resolve_ticket
  description: Resolve an assigned ticket, and record the minutes spent on it.
  parameters:
    type: object
    properties:
      ticket_id: {type: integer}
      minutes: {type: integer}
    required: [ticket_id, minutes]
    additionalProperties: false
  reads: [tickets]
  writes: [tickets]

tasks:
- id: resolve
  type: action
  task: Resolve ticket 5362. It took 40 minutes.
  checks:
  - {path: /tickets/0/status, equals: resolved}
  - {path: /tickets/0/minutes, equals: 40}
  solution:
  - name: resolve_ticket
    arguments: {ticket_id: 5362, minutes: 40}
- id: assign
  type: action
  task: Give ticket 5369 to Goran of the accounts queue.
  checks:
  - {path: /tickets/7/assignee, equals: 62}
  - {path: /tickets/7/status, equals: assigned}
  solution:
  - name: list_technicians
    arguments: {queue: accounts}
  - name: assign_ticket
    arguments: {ticket_id: 5369, technician_id: 62}
- id: most-urgent
  type: question
  task: Who requested the most urgent new ticket? If there is a tie, take the newest. Give the email
    address.
  checks:
  - {answer: hana@example.com}
  solution:
  - name: list_tickets
    arguments: {status: new, limit: 1}
  - name: get_ticket
    arguments: {ticket_id: $1/items/0/id}
  - name: final_answer
    arguments: {answer: $2/ticket/requester}
