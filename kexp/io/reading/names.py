"""What a column's name says about it."""

import re

_THINGS = (
    "account|case|client|cust|customer|employee|invoice|item|loan|member|order|participant|passenger"
    "|patient|person|policy|product|record|respondent|sample|serial|session|student|subject|transaction|user"
)
_ID_NAME = re.compile(rf"(.* )?(id|uuid|guid|identifier)|id .*|({_THINGS}) ?(id|no|nr|nbr|num|number|key)")
# These name a row's place, or a measurement (NO is a gas), which gives itself away by repeating.
_COUNTER_NAME = re.compile(r"(s|sl|sr)? ?no|nr|#|index|idx|row ?(id|no|num|number|names)?|unnamed 0|index level 0")
# "Sales to date" is an amount.
_DATE_NAME = re.compile(r"\b(?<!\bto )(date|datetime|timestamp|datum|fecha)\b")


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=Id\b)|(?<=[^\x00-\x7f])(?=ID\b)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def named_like_id(name: str) -> bool:
    """True of id, customerID, patient_id, InvoiceNo and No; not of paid or humid."""
    return surely_an_id(name) or bool(_COUNTER_NAME.fullmatch(_words(name)))


def surely_an_id(name: str) -> bool:
    """True of id and InvoiceNo, whatever their values; not of No or index."""
    return bool(_ID_NAME.fullmatch(_words(name)))


def named_like_date(name: str) -> bool:
    """True of Date, OrderDate and date_of_sale; not of update or candidates."""
    return bool(_DATE_NAME.search(_words(name)))
