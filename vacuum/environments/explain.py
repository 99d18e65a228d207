"""A plan in words."""

from vacuum.environments.builder import Plan
from vacuum.environments.request import Request, package_name, public_url


def explain(request: Request, plan: Plan) -> str:
    lines = {"system": _system(request, plan)}
    chosen = {package.name: package.version for package in plan.install}
    holder = "the image" if plan.image else "this host"
    for name in map(package_name, request.packages):
        if name in plan.native:
            lines[name] = f"{plan.native[name]}, which {holder} has"
        else:
            instead = f", in place of {holder}'s {plan.unfit[name]}" if name in plan.unfit else ""
            lines[name] = f"{chosen[name]} from {public_url(request.channel)}{instead}"
    if plan.prefix:
        count = f"{len(plan.install)} package{'s' * (len(plan.install) > 1)}"
        lines["cache"] = f"{count} {'already in' if plan.is_cached else 'to install into'} {plan.prefix}"
    width = max(map(len, lines))
    return "\n".join(f"{name:{width}}  {text}" for name, text in lines.items())


def _system(request: Request, plan: Plan) -> str:
    if not plan.image:
        return f"this host's {plan.node_os}"
    why = f", because this host has {plan.node_os} and not {request.os}" if request.os else ""
    return f"the container {plan.image}{why}" + ("" if plan.root else "; its own packages are not known yet")
