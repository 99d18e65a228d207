"""Measurements, run by `scripts/benchmark`. Each module prints its figures beside their targets."""


def figure(what, value, unit="", *, at_most=None, at_least=None):
    verdict = ""
    if at_most is not None:
        verdict = f"at most {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        verdict = f"at least {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    print(f"{what:<66} {number:>9} {unit:<8} {verdict}".rstrip(), flush=True)
