# The front desk of a veterinary clinic.

real: backend.py:Clinic

rules:
- A new pet or visit gets the highest number in use plus one.
- A checkup costs 45, a vaccination 30, dental work 120 and surgery 380.
- Only a booked visit can be completed or cancelled.
- A payment cannot exceed the owner's balance.

state:
  owners:
    OWN-0042: {owner_id: OWN-0042, name: Elke Tan, phone: 555-1294, balance: 400}
    OWN-0266: {owner_id: OWN-0266, name: Dev Ulrich, phone: 555-2862, balance: 210}
    OWN-0395: {owner_id: OWN-0395, name: Carys Okafor, phone: 555-3765, balance: 370}
    OWN-0415: {owner_id: OWN-0415, name: Luis Vance, phone: 555-3905, balance: 225}
    OWN-0431: {owner_id: OWN-0431, name: Bruno Okafor, phone: 555-4017, balance: 330}
    OWN-0498: {owner_id: OWN-0498, name: Ines Okafor, phone: 555-4486, balance: 305}
    OWN-0524: {owner_id: OWN-0524, name: Farid Vance, phone: 555-4668, balance: 380}
    OWN-0777: {owner_id: OWN-0777, name: Hiro Tan, phone: 555-6439, balance: 65}
    OWN-0865: {owner_id: OWN-0865, name: Ines Marsh, phone: 555-7055, balance: 0}
  pets:
    PET-0003: {pet_id: PET-0003, owner_id: OWN-0498, name: Tansy, species: dog, weight_kg: 5.3}
    PET-0500: {pet_id: PET-0500, owner_id: OWN-0415, name: Otis, species: cat, weight_kg: 14.4}
    PET-0683: {pet_id: PET-0683, owner_id: OWN-0777, name: Mango, species: dog, weight_kg: 8.6}
    PET-0817: {pet_id: PET-0817, owner_id: OWN-0865, name: Nacho, species: dog, weight_kg: 8.2}
    PET-1011: {pet_id: PET-1011, owner_id: OWN-0865, name: Luna, species: dog, weight_kg: 14.5}
    PET-1254: {pet_id: PET-1254, owner_id: OWN-0498, name: Willow, species: cat, weight_kg: 14.5}
    PET-1281: {pet_id: PET-1281, owner_id: OWN-0431, name: Nacho, species: dog, weight_kg: 10.3}
    PET-1369: {pet_id: PET-1369, owner_id: OWN-0498, name: Fig, species: cat, weight_kg: 7.9}
    PET-1455: {pet_id: PET-1455, owner_id: OWN-0395, name: Otis, species: cat, weight_kg: 1.3}
    PET-1608: {pet_id: PET-1608, owner_id: OWN-0431, name: Nacho, species: dog, weight_kg: 2.7}
    PET-1690: {pet_id: PET-1690, owner_id: OWN-0395, name: Pepper, species: dog, weight_kg: 2.5}
    PET-1696: {pet_id: PET-1696, owner_id: OWN-0865, name: Rolo, species: parrot, weight_kg: 13.9}
    PET-1721: {pet_id: PET-1721, owner_id: OWN-0431, name: Willow, species: cat, weight_kg: 6.0}
    PET-1777: {pet_id: PET-1777, owner_id: OWN-0524, name: Fig, species: rabbit, weight_kg: 12.0}
  visits:
    VIS-3147: {visit_id: VIS-3147, pet_id: PET-1254, date: '2025-08-24', time: '15:30', kind: vaccination,
      fee: 30, status: completed}
    VIS-3148: {visit_id: VIS-3148, pet_id: PET-0500, date: '2025-08-22', time: '11:30', kind: checkup,
      fee: 45, status: booked}
    VIS-3149: {visit_id: VIS-3149, pet_id: PET-0003, date: '2025-08-23', time: '11:00', kind: vaccination,
      fee: 30, status: booked}
    VIS-3150: {visit_id: VIS-3150, pet_id: PET-0500, date: '2025-08-24', time: '12:30', kind: checkup,
      fee: 45, status: booked}
    VIS-3151: {visit_id: VIS-3151, pet_id: PET-1281, date: '2025-08-22', time: '12:30', kind: checkup,
      fee: 45, status: booked}
    VIS-3152: {visit_id: VIS-3152, pet_id: PET-1777, date: '2025-08-23', time: '16:30', kind: dental,
      fee: 120, status: booked}
    VIS-3153: {visit_id: VIS-3153, pet_id: PET-1608, date: '2025-08-24', time: '11:30', kind: checkup,
      fee: 45, status: booked}
    VIS-3154: {visit_id: VIS-3154, pet_id: PET-0683, date: '2025-08-24', time: '13:00', kind: vaccination,
      fee: 30, status: booked}
    VIS-3155: {visit_id: VIS-3155, pet_id: PET-0817, date: '2025-08-23', time: '11:30', kind: surgery,
      fee: 380, status: booked}
    VIS-3156: {visit_id: VIS-3156, pet_id: PET-1455, date: '2025-08-25', time: '12:00', kind: checkup,
      fee: 45, status: completed}
    VIS-3157: {visit_id: VIS-3157, pet_id: PET-1777, date: '2025-08-22', time: '15:00', kind: checkup,
      fee: 45, status: booked}
    VIS-3158: {visit_id: VIS-3158, pet_id: PET-0817, date: '2025-08-22', time: '16:30', kind: checkup,
      fee: 45, status: booked}
    VIS-3159: {visit_id: VIS-3159, pet_id: PET-1254, date: '2025-08-22', time: '09:30', kind: dental,
      fee: 120, status: completed}
    VIS-3160: {visit_id: VIS-3160, pet_id: PET-0003, date: '2025-08-24', time: '16:00', kind: vaccination,
      fee: 30, status: completed}
    VIS-3161: {visit_id: VIS-3161, pet_id: PET-1608, date: '2025-08-23', time: '09:30', kind: checkup,
      fee: 45, status: booked}
    VIS-3162: {visit_id: VIS-3162, pet_id: PET-0817, date: '2025-08-25', time: '14:30', kind: surgery,
      fee: 380, status: booked}
    VIS-3163: {visit_id: VIS-3163, pet_id: PET-1696, date: '2025-08-25', time: '16:30', kind: dental,
      fee: 120, status: completed}
    VIS-3164: {visit_id: VIS-3164, pet_id: PET-1696, date: '2025-08-22', time: '16:00', kind: vaccination,
      fee: 30, status: booked}

tools:
- name: get_pet
  description: Get a pet, with its owner's name and phone number.
  parameters:
    type: object
    properties:
      pet_id: {type: string}
    required: [pet_id]
    additionalProperties: false
  reads: [pets, owners]
  writes: []
- name: find_owner
  description: Find the id of the owner who has this phone number.
  parameters:
    type: object
    properties:
      phone: {type: string}
    required: [phone]
    additionalProperties: false
  reads: [owners]
  writes: []
- name: search_pets
  description: Search for pets, sorted by name, five to a page.
  parameters:
    type: object
    properties:
      species:
        type: string
        enum: [dog, cat, rabbit, parrot]
      owner_id: {type: string}
      page: {type: integer, default: 1, minimum: 1}
    additionalProperties: false
  reads: [pets]
  writes: []
- name: day_schedule
  description: List the booked visits on a date (YYYY-MM-DD), the earliest first.
  parameters:
    type: object
    properties:
      date: {type: string}
    required: [date]
    additionalProperties: false
  reads: [visits, pets]
  writes: []
- name: register_pet
  description: Register a new pet for an owner.
  parameters:
    type: object
    properties:
      owner_id: {type: string}
      name: {type: string}
      species:
        type: string
        enum: [dog, cat, rabbit, parrot]
      weight_kg: {type: number}
    required: [owner_id, name, species, weight_kg]
    additionalProperties: false
  reads: [owners, pets]
  writes: [pets]
- name: book_visit
  description: Book a visit in a free slot.
  parameters:
    type: object
    properties:
      pet_id: {type: string}
      date: {type: string}
      time: {type: string}
      kind:
        type: string
        enum: [checkup, vaccination, dental, surgery]
    required: [pet_id, date, time, kind]
    additionalProperties: false
  reads: [pets, visits]
  writes: [visits]
- name: complete_visit
  description: Mark a visit as completed, and charge its fee to the pet's owner.
  parameters:
    type: object
    properties:
      visit_id: {type: string}
    required: [visit_id]
    additionalProperties: false
  reads: [visits, pets, owners]
  writes: [visits, owners]
- name: cancel_visit
  description: Remove a booked visit from the diary.
  parameters:
    type: object
    properties:
      visit_id: {type: string}
    required: [visit_id]
    additionalProperties: false
  reads: [visits]
  writes: [visits]
- name: take_payment
  description: Take a payment, in whole dollars, towards an owner's balance.
  parameters:
    type: object
    properties:
      owner_id: {type: string}
      amount: {type: integer}
    required: [owner_id, amount]
    additionalProperties: false
  reads: [owners]
  writes: [owners]

tasks:
- id: new-pet
  type: action
  task: The owner with phone 555-1294 has a new cat, Miso, of 3.2 kg. Register it, and book a vaccination
    on 2026-01-12 at 10:00.
  checks:
  - added: pets
    matching: {name: Miso, owner_id: OWN-0042, species: cat, weight_kg: 3.2}
  - added: visits
    matching: {date: '2026-01-12', time: '10:00', kind: vaccination}
  solution:
  - name: find_owner
    arguments: {phone: 555-1294}
  - name: register_pet
    arguments: {owner_id: OWN-0042, name: Miso, species: cat, weight_kg: 3.2}
  - name: book_visit
    arguments: {pet_id: $2/pet_id, date: '2026-01-12', time: '10:00', kind: vaccination}
- id: cancel
  type: action
  task: Cancel the visit on 2025-08-22 at 11:30.
  checks:
  - {absent: /visits/VIS-3148}
  solution:
  - name: day_schedule
    arguments: {date: '2025-08-22'}
  - name: cancel_visit
    arguments: {visit_id: VIS-3148}
- id: count-dogs
  type: question
  task: How many dogs are registered?
  checks:
  - {answer: 7}
  solution:
  - name: search_pets
    arguments: {species: dog}
  - name: final_answer
    arguments: {answer: $1/count}
