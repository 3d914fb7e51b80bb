# The circulation desk of a public library.

real: backend.py:Library

rules:
- The current date is desk.today. A new loan's number follows desk.last_loan.
- Lending takes a copy off the shelf. Returning puts it back and deletes the loan.
- A refusal is a line of text that starts with "Error:".

state:
  desk: {today: '2025-07-17', last_loan: 1898}
  books:
    201-COS: {title: The Restless River, author: Basil Costa, genre: poetry, year: 1978, on_shelf: 2}
    203-BRA: {title: The Silent Atlas, author: Kaori Brandt, genre: poetry, year: 2020, on_shelf: 4}
    588-FAL: {title: The Last Harbour, author: Greta Falk, genre: poetry, year: 1986, on_shelf: 4}
    114-HOL: {title: The Broken Harbour, author: Isla Holt, genre: poetry, year: 1967, on_shelf: 4}
    605-BRA: {title: The Northern Letter, author: Leif Brandt, genre: science, year: 1960, on_shelf: 4}
    681-FAL: {title: The Northern Orchard, author: Dmitri Falk, genre: poetry, year: 1968, on_shelf: 1}
    182-DUN: {title: The Restless Atlas, author: Dmitri Dunmore, genre: history, year: 2017, on_shelf: 0}
    664-FAL: {title: The Salt Letter, author: Isla Falk, genre: science, year: 1973, on_shelf: 2}
    308-EZE: {title: The Last Winter, author: Leif Eze, genre: crime, year: 2002, on_shelf: 4}
    710-JOS: {title: The Northern Garden, author: Isla Joshi, genre: poetry, year: 2016, on_shelf: 0}
    293-GRE: {title: The Last Garden, author: Femi Grewal, genre: history, year: 1997, on_shelf: 1}
    191-COS: {title: The Broken River, author: Agnes Costa, genre: poetry, year: 2020, on_shelf: 0}
    949-COS: {title: The Hidden River, author: Cleo Costa, genre: crime, year: 1970, on_shelf: 5}
    931-IVE: {title: The Salt Engine, author: Kaori Ivers, genre: science, year: 1995, on_shelf: 4}
    604-DUN: {title: The Hidden Harbour, author: Dmitri Dunmore, genre: science, year: 1995, on_shelf: 3}
    701-FAL: {title: The Last Atlas, author: Basil Falk, genre: poetry, year: 1974, on_shelf: 3}
  members:
    C760757: {name: Dmitri Falk, branch: Central, fines: 7.0}
    C451556: {name: Agnes Brandt, branch: Central, fines: 0.75}
    C986128: {name: Jamal Ivers, branch: Millfield, fines: 0.0}
    C299626: {name: Basil Dunmore, branch: Millfield, fines: 0.0}
    C354841: {name: Basil Falk, branch: Central, fines: 0.0}
    C116996: {name: Agnes Dunmore, branch: Central, fines: 0.0}
    C867022: {name: Dmitri Ashby, branch: Millfield, fines: 0.0}
    C384203: {name: Greta Joshi, branch: Central, fines: 1.25}
    C222824: {name: Dmitri Brandt, branch: Millfield, fines: 5.75}
    C839595: {name: Greta Costa, branch: Central, fines: 0.75}
  loans:
    L1857: {card: C299626, book: 308-EZE, due: '2025-07-14', renewals: 1}
    L1859: {card: C299626, book: 203-BRA, due: '2025-08-04', renewals: 0}
    L1861: {card: C116996, book: 308-EZE, due: '2025-06-29', renewals: 2}
    L1865: {card: C986128, book: 201-COS, due: '2025-07-22', renewals: 1}
    L1868: {card: C116996, book: 949-COS, due: '2025-08-03', renewals: 0}
    L1870: {card: C222824, book: 201-COS, due: '2025-07-21', renewals: 0}
    L1873: {card: C760757, book: 308-EZE, due: '2025-06-30', renewals: 0}
    L1877: {card: C116996, book: 710-JOS, due: '2025-08-04', renewals: 0}
    L1879: {card: C354841, book: 949-COS, due: '2025-07-18', renewals: 0}
    L1880: {card: C839595, book: 182-DUN, due: '2025-08-05', renewals: 0}
    L1882: {card: C299626, book: 664-FAL, due: '2025-08-01', renewals: 1}
    L1886: {card: C839595, book: 931-IVE, due: '2025-06-24', renewals: 1}
    L1890: {card: C760757, book: 681-FAL, due: '2025-07-20', renewals: 0}
    L1893: {card: C986128, book: 604-DUN, due: '2025-07-25', renewals: 1}
    L1894: {card: C760757, book: 701-FAL, due: '2025-07-12', renewals: 0}
    L1898: {card: C760757, book: 931-IVE, due: '2025-07-04', renewals: 2}

tools:
- name: search_catalog
  description: Search titles and authors. Returns at most six books, the newest first.
  parameters:
    type: object
    properties:
      text: {type: string}
      genre:
        type: string
        enum: [crime, history, poetry, science]
      available_only: {type: boolean, default: false}
    additionalProperties: false
  reads: [books]
  writes: []
- name: member_account
  description: Show a member's fines and loans.
  parameters:
    type: object
    properties:
      card: {type: string}
    required: [card]
    additionalProperties: false
  reads: [members, loans, books]
  writes: []
- name: overdue_loans
  description: List overdue loans as text, the oldest first, four to a page.
  parameters:
    type: object
    properties:
      page: {type: integer, default: 1, minimum: 1}
    additionalProperties: false
  reads: [loans, members, desk]
  writes: []
- name: fines_total
  description: Add up the unpaid fines of a branch's members.
  parameters:
    type: object
    properties:
      branch: {type: string}
    required: [branch]
    additionalProperties: false
  reads: [members]
  writes: []
- name: check_out
  description: Lend a book for 21 days. A member who owes more than 10.00 cannot borrow.
  parameters:
    type: object
    properties:
      card: {type: string}
      call_number: {type: string}
    required: [card, call_number]
    additionalProperties: false
  reads: [members, books, desk]
  writes: [loans, books, desk]
- name: renew_loan
  description: Extend a loan by 14 days. A loan can be renewed twice.
  parameters:
    type: object
    properties:
      loan_id: {type: string}
    required: [loan_id]
    additionalProperties: false
  reads: [loans]
  writes: [loans]
- name: return_book
  description: Close a loan, and fine the member 0.25 for each day that it is late.
  parameters:
    type: object
    properties:
      loan_id: {type: string}
    required: [loan_id]
    additionalProperties: false
  reads: [loans, books, members, desk]
  writes: [loans, books, members]
- name: settle_fines
  description: Record that a member has paid all their fines.
  parameters:
    type: object
    properties:
      card: {type: string}
    required: [card]
    additionalProperties: false
  reads: [members]
  writes: [members]

tasks:
- id: borrow
  type: action
  task: The member with card C760757 pays all their fines and borrows The Restless River.
  checks:
  - {path: /members/C760757/fines, equals: 0}
  - added: loans
    matching: {card: C760757, book: 201-COS}
  may_change: [/desk/last_loan, /books/201-COS/on_shelf]
  solution:
  - name: settle_fines
    arguments: {card: C760757}
  - name: search_catalog
    arguments: {text: The Restless River}
  - name: check_out
    arguments: {card: C760757, call_number: $2/0/call_number}
- id: return
  type: action
  task: The member with card C299626 returns The Last Winter, which was due on 2025-07-14.
  checks:
  - {absent: /loans/L1857}
  may_change: [/members/C299626/fines, /books/308-EZE/on_shelf]
  solution:
  - name: member_account
    arguments: {card: C299626}
  - name: return_book
    arguments: {loan_id: L1857}
- id: branch-fines
  type: question
  task: How much do the members of the Central branch owe in all?
  checks:
  - {answer: 9.75}
  solution:
  - name: fines_total
    arguments: {branch: Central}
  - name: final_answer
    arguments: {answer: $1/total_fines}
