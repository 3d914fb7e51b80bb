# The registrar's office of an evening college.

real: backend.py:Registrar

rules:
- An enrolment takes up a seat until it has a mark.
- A new student gets the highest number plus one.
- A refusal is a sentence that starts with "Sorry,".

state:
  courses:
    STA128: {title: Beginners' Statistics, day: Wed, credits: 10, seats: 3}
    LAT144: {title: Beginners' Latin, day: Tue, credits: 5, seats: 4}
    STA214: {title: Intermediate Statistics, day: Tue, credits: 15, seats: 2}
    SPA232: {title: Intermediate Spanish, day: Wed, credits: 20, seats: 2}
    BOO345: {title: Advanced Bookkeeping, day: Thu, credits: 15, seats: 3}
    WEL213: {title: Intermediate Welding, day: Thu, credits: 20, seats: 4}
    WEL110: {title: Beginners' Welding, day: Mon, credits: 5, seats: 5}
    LAT330: {title: Advanced Latin, day: Thu, credits: 15, seats: 3}
    DRA125: {title: Beginners' Drawing, day: Mon, credits: 10, seats: 3}
    GUI315: {title: Advanced Guitar, day: Tue, credits: 20, seats: 2}
  students:
    '32010': {number: 32010, name: Joao Thorne, email: joao334@example.net, credits: 0, hold: false}
    '34294': {number: 34294, name: Edith Oduya, email: edith203@example.net, credits: 0, hold: false}
    '36359': {number: 36359, name: Aiko Wolfe, email: aiko682@example.net, credits: 0, hold: false}
    '46634': {number: 46634, name: Bram Novak, email: bram705@example.net, credits: 0, hold: false}
    '57703': {number: 57703, name: Celia Mbeki, email: celia872@example.net, credits: 0, hold: true}
    '58153': {number: 58153, name: Lars Varga, email: lars709@example.net, credits: 15, hold: false}
    '59511': {number: 59511, name: Lars Varga, email: lars292@example.net, credits: 10, hold: false}
    '61950': {number: 61950, name: Dario Pryce, email: dario926@example.net, credits: 15, hold: false}
    '63614': {number: 63614, name: Gemma Wolfe, email: gemma291@example.net, credits: 0, hold: false}
    '78325': {number: 78325, name: Klara Singh, email: klara94@example.net, credits: 0, hold: false}
    '84131': {number: 84131, name: Bram Usman, email: bram611@example.net, credits: 0, hold: false}
    '86576': {number: 86576, name: Dario Pryce, email: dario26@example.net, credits: 0, hold: false}
  enrolments:
    34294:BOO345: {student: 34294, course: BOO345, mark: null}
    78325:STA128: {student: 78325, course: STA128, mark: null}
    36359:DRA125: {student: 36359, course: DRA125, mark: null}
    57703:LAT330: {student: 57703, course: LAT330, mark: null}
    84131:LAT144: {student: 84131, course: LAT144, mark: null}
    36359:LAT144: {student: 36359, course: LAT144, mark: null}
    57703:STA214: {student: 57703, course: STA214, mark: 32}
    58153:BOO345: {student: 58153, course: BOO345, mark: 53}
    84131:BOO345: {student: 84131, course: BOO345, mark: null}
    32010:LAT330: {student: 32010, course: LAT330, mark: null}
    34294:STA214: {student: 34294, course: STA214, mark: null}
    84131:STA128: {student: 84131, course: STA128, mark: 32}
    34294:DRA125: {student: 34294, course: DRA125, mark: null}
    63614:GUI315: {student: 63614, course: GUI315, mark: null}
    86576:LAT330: {student: 86576, course: LAT330, mark: null}
    32010:WEL213: {student: 32010, course: WEL213, mark: 39}
    61950:SPA232: {student: 61950, course: SPA232, mark: null}
    63614:LAT144: {student: 63614, course: LAT144, mark: null}
    59511:DRA125: {student: 59511, course: DRA125, mark: 94}
    61950:LAT330: {student: 61950, course: LAT330, mark: 89}
    63614:LAT330: {student: 63614, course: LAT330, mark: 35}
    32010:GUI315: {student: 32010, course: GUI315, mark: null}
    32010:SPA232: {student: 32010, course: SPA232, mark: null}
    34294:WEL213: {student: 34294, course: WEL213, mark: null}

tools:
- name: course_info
  description: Describe a course, with the number of seats left.
  parameters:
    type: object
    properties:
      course: {type: string}
    required: [course]
    additionalProperties: false
  reads: [courses, enrolments]
  writes: []
- name: browse_courses
  description: Browse the courses in the order of their codes.
  parameters:
    type: object
    properties:
      day:
        type: string
        enum: [Mon, Tue, Wed, Thu]
      min_credits: {type: integer, default: 0}
      page: {type: integer, default: 1, minimum: 1}
      per_page: {type: integer, default: 4, minimum: 1}
    additionalProperties: false
  reads: [courses]
  writes: []
- name: find_students
  description: Find the students whose name contains this text.
  parameters:
    type: object
    properties:
      name: {type: string}
    required: [name]
    additionalProperties: false
  reads: [students]
  writes: []
- name: roster
  description: Name the students who are now taking a course, in alphabetical order.
  parameters:
    type: object
    properties:
      course: {type: string}
    required: [course]
    additionalProperties: false
  reads: [courses, enrolments, students]
  writes: []
- name: transcript
  description: Show a student's marks and their average.
  parameters:
    type: object
    properties:
      student: {type: integer}
    required: [student]
    additionalProperties: false
  reads: [students, enrolments]
  writes: []
- name: admit_student
  description: Admit a new student.
  parameters:
    type: object
    properties:
      name: {type: string}
      email: {type: string}
    required: [name, email]
    additionalProperties: false
  reads: [students]
  writes: [students]
- name: enrol
  description: Enrol a student who has no hold on a course that has a free seat.
  parameters:
    type: object
    properties:
      student: {type: integer}
      course: {type: string}
    required: [student, course]
    additionalProperties: false
  reads: [students, courses, enrolments]
  writes: [enrolments]
- name: withdraw
  description: Remove an enrolment that has no mark yet.
  parameters:
    type: object
    properties:
      student: {type: integer}
      course: {type: string}
    required: [student, course]
    additionalProperties: false
  reads: [enrolments]
  writes: [enrolments]
- name: record_mark
  description: Record a final mark out of 100. A mark of 50 or more earns the course's credits.
  parameters:
    type: object
    properties:
      student: {type: integer}
      course: {type: string}
      mark: {type: integer}
    required: [student, course, mark]
    additionalProperties: false
  reads: [enrolments, students, courses]
  writes: [enrolments, students]
- name: set_hold
  description: Place or lift a hold on a student's account.
  parameters:
    type: object
    properties:
      student: {type: integer}
      hold: {type: boolean}
    required: [student, hold]
    additionalProperties: false
  reads: [students]
  writes: [students]

tasks:
- id: admit
  type: action
  task: Admit Nora Quist (nora@example.net), and enrol her on WEL110.
  checks:
  - added: students
    matching: {name: Nora Quist, email: nora@example.net}
  - added: enrolments
    matching: {course: WEL110, student: 86577}
  solution:
  - name: admit_student
    arguments: {name: Nora Quist, email: nora@example.net}
  - name: enrol
    arguments: {student: $1/student, course: WEL110}
- id: withdraw
  type: action
  task: Withdraw Edith Oduya (edith203@example.net) from BOO345.
  checks:
  - {absent: '/enrolments/34294:BOO345'}
  solution:
  - name: find_students
    arguments: {name: Edith Oduya}
  - name: withdraw
    arguments: {student: 34294, course: BOO345}
- id: seats
  type: question
  task: How many seats are left on BOO345?
  checks:
  - {answer: 1}
  solution:
  - name: course_info
    arguments: {course: BOO345}
  - name: final_answer
    arguments: {answer: $1/seats_left}
