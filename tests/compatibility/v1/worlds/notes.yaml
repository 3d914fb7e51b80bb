real: notes.py:Notes
login: {sessions: sessions, argument: key}
rules: [Notes are short.]
state:
  sessions: {}
  notes:
    1: {id: 1, text: Buy tea., stars: 2}
    2: {id: 2, text: Call Zoë., stars: 5}
tools:
  - name: sign_in
    description: Get a key.
    parameters: {type: object, properties: {}}
    writes: [sessions]
  - name: find
    description: List notes.
    parameters:
      type: object
      properties: {word: {type: string}, id: {type: integer}, page: {type: integer}, size: {type: integer}}
    lists:
      of: notes
      where: {id: id, word: {field: [text], test: has}}
      order: -stars
      page: page
      size: size
      first_page: 0
      default_size: 1
      max_size: 5
  - name: move
    description: Give a note a new id.
    login: true
    parameters: {type: object, properties: {key: {type: string}, id: {type: integer}}, required: [key, id]}
    returns: {type: object, required: [id]}
    reads: [notes]
    writes: [notes]
tasks:
  - id: move
    task: Move the note with the most stars.
    type: action
    split: test
    persona: You are in a hurry.
    checks:
      - {name: gone, absent: /notes/2}
      - {name: added, added: notes, matching: {stars: 5}}
      - {name: kept, path: /notes/1/stars, equals: 2}
    may_change: [/notes/1/text]
    solution:
      - {name: sign_in, arguments: {}}
      - {name: find, arguments: {}}
      - {name: move, arguments: {key: $1/key, id: $2/notes/0/id}}
  - id: count
    task: How many stars has the best note?
    type: question
    split: train
    state:
      notes: {7: {id: 7, text: Rest., stars: 4}}
    checks: [{name: counted, answer: 4}]
    solution:
      - {name: find, arguments: {}}
      - {name: final_answer, arguments: {answer: $1/notes/0/stars}}
