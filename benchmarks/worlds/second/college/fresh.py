"""Fresh records and plausible calls for the evening college."""

import random

FIRST = ["Aiko", "Bram", "Celia", "Dario", "Edith", "Faisal", "Gemma", "Henrik", "Imani", "Joao", "Klara", "Lars"]
LAST = ["Mbeki", "Novak", "Oduya", "Pryce", "Rossi", "Singh", "Thorne", "Usman", "Varga", "Wolfe"]
SUBJECTS = ["Spanish", "Pottery", "Bookkeeping", "Drawing", "Statistics", "Welding", "Guitar", "Botany", "Latin"]
LEVELS = {1: "Beginners'", 2: "Intermediate", 3: "Advanced"}
DAYS = ["Mon", "Tue", "Wed", "Thu"]


def _person(rng: random.Random) -> dict:
    first, last = rng.choice(FIRST), rng.choice(LAST)
    return {"name": f"{first} {last}", "email": f"{first}{rng.randint(10, 999)}@example.net".lower()}


def records(seed: int) -> dict:
    """Make courses, students and enrolments."""
    rng = random.Random(seed)
    courses, students, enrolments = {}, {}, {}
    for subject, level in rng.sample([(subject, level) for subject in SUBJECTS for level in LEVELS], 10):
        course = {"title": f"{LEVELS[level]} {subject}", "day": rng.choice(DAYS), "credits": 5 * rng.randint(1, 4)}
        courses[f"{subject[:3].upper()}{level}{rng.randint(10, 49)}"] = course | {"seats": rng.randint(2, 5)}
    for number in sorted(rng.sample(range(20000, 90000), 12)):
        students[str(number)] = {"number": number, **_person(rng), "credits": 0, "hold": rng.random() < 0.15}
    for key, code in rng.sample([(key, code) for key in students for code in courses], 24):
        taken = sum(e["course"] == code and e["mark"] is None for e in enrolments.values())
        mark = rng.randint(30, 98) if taken >= courses[code]["seats"] or rng.random() < 0.3 else None
        enrolments[f"{key}:{code}"] = {"student": int(key), "course": code, "mark": mark}
        if mark is not None and mark >= 50:
            students[key]["credits"] += courses[code]["credits"]
    return {"courses": courses, "students": students, "enrolments": enrolments}


def call(records: dict, rng: random.Random) -> tuple[str, dict]:
    """Choose a call that fits the current records."""
    person = rng.choice(list(records["students"].values()))
    student = person["number"] if rng.random() < 0.85 else rng.randint(10000, 19999)
    course = rng.choice(list(records["courses"])) if rng.random() < 0.87 else f"GEO{rng.randint(110, 349)}"
    pair = {"student": student, "course": course}
    rows = list(records["enrolments"].values())
    if rng.random() < 0.85:
        rows = [row for row in rows if row["mark"] is None] or rows
    row = rng.choice(rows) if rows and rng.random() < 0.87 else pair
    enrolled = {"student": row["student"], "course": row["course"]}
    filters = {"day": rng.choice(DAYS), "min_credits": rng.choice([10, 15]), "page": 2, "per_page": rng.randint(2, 6)}
    calls = {
        "course_info": {"course": course},
        "browse_courses": {key: value for key, value in filters.items() if rng.random() < 0.35},
        "find_students": {"name": rng.choice([person["name"], *person["name"].split(), rng.choice(LAST).lower()])},
        "roster": {"course": course},
        "transcript": {"student": student},
        "admit_student": _person(rng) if rng.random() < 0.75 else {"name": person["name"], "email": person["email"]},
        "enrol": pair,
        "withdraw": enrolled,
        "record_mark": enrolled | {"mark": rng.randint(25, 105)},
        "set_hold": {"student": student, "hold": not person["hold"] and rng.random() < 0.4},
    }
    return rng.choice(list(calls.items()))
