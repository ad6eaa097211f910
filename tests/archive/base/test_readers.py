"""Seeded properties of the readers of dates, hosts and URLs."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_backsearch.archive.base.dates import is_after, looks_like_a_day, parse_day, utc_day
from hermes_backsearch.archive.base.domains import host_of, is_within, parse_domains, site
from hermes_backsearch.archive.base.urls import parse_url, respellings

days = st.dates(date(2002, 1, 1), date(2032, 12, 31))
labels = st.from_regex(r"[a-v][a-z0-9]{0,8}", fullmatch=True)
hosts = st.builds("{}.{}".format, labels, st.sampled_from(["com", "co.uk", "example"]))
urls = st.builds("https://{}/{}{}".format, hosts, labels, st.sampled_from(["", "/", "/é", "_(b)", "?id=7"]))
junk = st.text(st.characters() | st.sampled_from("0123456789-/.:[]()<>*@\\ \"'"), max_size=24)


@given(
    days,
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d %b %Y", "%A, %B %d, %Y", "%d-%b-%Y"]),
    st.sampled_from("-–—−"),
)
def test_a_day_is_read_back_from_any_unambiguous_form(day, form, dash):
    assert parse_day(day.strftime(form).replace("-", dash)) == day


@given(days, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]))
def test_a_day_and_month_in_figures_are_read_rightly_or_refused(day, form):
    if day.day > 12 or day.day == day.month:
        assert parse_day(day.strftime(form)) == day
    else:
        with pytest.raises(ValueError, match="ambiguous"):
            parse_day(day.strftime(form))


@given(days, st.integers(0, 86_399), st.integers(-12, 14))
def test_every_form_of_a_timestamp_has_the_same_utc_day(day, seconds, hours):
    moment = datetime(day.year, day.month, day.day, tzinfo=UTC) + timedelta(seconds=seconds)
    local = moment.astimezone(timezone(timedelta(hours=hours)))
    forms = [local.isoformat(), format_datetime(local), f"{moment:%Y%m%d%H%M%S}", f"{moment.timestamp():.0f}"]
    assert set(map(utc_day, forms)) == {day}


@given(hosts, st.sampled_from(["{}", "www.{}", "https://WWW.{}/x", "*.{}", "['{}']", "[{}.:443]"]), labels)
def test_a_listed_host_covers_its_site_and_no_other(host, form, label):
    listed = parse_domains(form.format(host))
    assert all(is_within(f"https://{each}/a", listed) for each in (host, f"www.{host}", f"{label}.{host}"))
    assert not any(is_within(f"https://{each}/a", listed) for each in (label + host, f"{host}.{label}.org"))


@given(urls, st.sampled_from(["{}", "[a]({})", "<{}>", "{}.", "{}),", "**{}**.", "{}#top"]), st.booleans())
def test_a_url_is_reached_within_the_limit_from_its_decorations(url, form, plain_http):
    sent = parse_url(form.format(url.replace("https", "http", 1) if plain_http else url))
    others = respellings(sent)
    assert url in (sent, *others[:1])
    assert len(others) == len(set(others) - {sent}) <= 8
    assert {site(host_of(other)) for other in others} == {host_of(url)}


@given(junk, st.sampled_from(["", "https://", "https://a.com/"]))
def test_junk_is_refused_with_a_reason_or_read_as_something_usable(text, start):
    assert {type(is_after(text, date(2026, 1, 15))), type(looks_like_a_day(text))} == {bool}
    with suppress(ValueError):
        assert isinstance(parse_day(text), date)
    with suppress(ValueError):
        assert all(host_of(host) == host for host in parse_domains(text))
    with suppress(ValueError):
        url = parse_url(start + text)
        assert {site(host_of(other)) for other in respellings(url)} <= {site(host_of(url))}
