"""The registrar's office of an evening college."""

from typing import Any, Literal

Record = dict[str, Any]
Day = Literal["Mon", "Tue", "Wed", "Thu"]
PASS_MARK = 50


class Registrar:
    """Enrolments have composite keys, and most replies are sentences."""

    def __init__(self, state: Record) -> None:
        self.state = state

    def course_info(self, course: str) -> Record | str:
        """Describe a course, with the number of seats left."""
        if course not in self.state["courses"]:
            return f"Sorry, there is no course {course}."
        row = self.state["courses"][course]
        return {"course": course, **row, "seats_left": row["seats"] - len(self._class(course))}

    def browse_courses(self, day: Day | None = None, min_credits: int = 0, page: int = 1, per_page: int = 4) -> Record:
        """Browse the courses in the order of their codes."""
        courses = sorted(self.state["courses"].items())
        rows = [f"{k}: {c['title']}" for k, c in courses if day in (None, c["day"]) and c["credits"] >= min_credits]
        end = page * per_page
        return {"results": rows[end - per_page : end], "next_page": page + 1 if end < len(rows) else None}

    def find_students(self, name: str) -> list[Record]:
        """Find the students whose name contains this text."""
        return [s for s in self.state["students"].values() if name.casefold() in s["name"].casefold()]

    def roster(self, course: str) -> str:
        """Name the students who are now taking a course, in alphabetical order."""
        if course not in self.state["courses"]:
            return f"Sorry, there is no course {course}."
        names = sorted(self.state["students"][str(e["student"])]["name"] for e in self._class(course))
        return f"{len(names)} enrolled: {', '.join(names)}" if names else "Nobody is enrolled."

    def transcript(self, student: int) -> Record | str:
        """Show a student's marks and their average."""
        if str(student) not in self.state["students"]:
            return f"Sorry, there is no student {student}."
        rows = [e for e in self.state["enrolments"].values() if e["student"] == student and e["mark"] is not None]
        average = round(sum(e["mark"] for e in rows) / len(rows), 1) if rows else None
        return {**self.state["students"][str(student)], "marks": {e["course"]: e["mark"] for e in rows}, "avg": average}

    def admit_student(self, name: str, email: str) -> Record | str:
        """Admit a new student."""
        students = self.state["students"]
        if any(s["email"] == email.lower() for s in students.values()):
            return "Sorry, that email address is already registered."
        number = max(map(int, students)) + 1
        students[str(number)] = {"number": number, "name": name, "email": email.lower(), "credits": 0, "hold": False}
        return {"student": number}

    def enrol(self, student: int, course: str) -> str:
        """Enrol a student who has no hold on a course that has a free seat."""
        if str(student) not in self.state["students"]:
            return f"Sorry, there is no student {student}."
        if course not in self.state["courses"]:
            return f"Sorry, there is no course {course}."
        person, row = self.state["students"][str(student)], self.state["courses"][course]
        if person["hold"]:
            return f"Sorry, {person['name']} has a hold on their account."
        if f"{student}:{course}" in self.state["enrolments"]:
            return f"Sorry, {person['name']} has already enrolled on {course}."
        if len(self._class(course)) >= row["seats"]:
            return f"Sorry, {course} is full."
        self.state["enrolments"][f"{student}:{course}"] = {"student": student, "course": course, "mark": None}
        return f"{person['name']} is enrolled on {row['title']} ({row['day']} evenings)."

    def withdraw(self, student: int, course: str) -> str:
        """Remove an enrolment that has no mark yet."""
        if refusal := self._not_open(student, course):
            return refusal
        del self.state["enrolments"][f"{student}:{course}"]
        return f"Student {student} has withdrawn from {course}."

    def record_mark(self, student: int, course: str, mark: int) -> Record | str:
        """Record a final mark out of 100. A mark of 50 or more earns the course's credits."""
        if refusal := self._not_open(student, course):
            return refusal
        if not 0 <= mark <= 100:
            return "Sorry, a mark must be between 0 and 100."
        self.state["enrolments"][f"{student}:{course}"]["mark"] = mark
        person = self.state["students"][str(student)]
        if mark >= PASS_MARK:
            person["credits"] += self.state["courses"][course]["credits"]
        return {"result": "pass" if mark >= PASS_MARK else "fail", "total_credits": person["credits"]}

    def set_hold(self, student: int, hold: bool) -> str:
        """Place or lift a hold on a student's account."""
        if str(student) not in self.state["students"]:
            return f"Sorry, there is no student {student}."
        self.state["students"][str(student)]["hold"] = hold
        return "Hold placed." if hold else "Hold lifted."

    def _class(self, course: str) -> list[Record]:
        return [e for e in self.state["enrolments"].values() if e["course"] == course and e["mark"] is None]

    def _not_open(self, student: int, course: str) -> str:
        if (enrolment := self.state["enrolments"].get(f"{student}:{course}")) is None:
            return f"Sorry, student {student} is not enrolled on {course}."
        return "" if enrolment["mark"] is None else "Sorry, the final mark has already been recorded."
