"""`faultstream cleanup`."""

import click

from faultstream.cli.options import cluster_options, option


@click.command()
@option("--namespace", "namespaces", multiple=True, help="Also remove faults that other machines left here.")
@cluster_options
def cleanup(namespaces: tuple[str, ...], kubeconfig: str | None, context: str | None) -> int:
    """Remove the faults and load Jobs that killed runs left behind. Runs that are going are left alone."""
    import asyncio

    return asyncio.run(_clean_up(namespaces, kubeconfig, context))


async def _clean_up(namespaces: tuple[str, ...], kubeconfig: str | None, context: str | None) -> int:
    from faultstream.cli.terminal import out, plain
    from faultstream.clients.kubernetes.cluster import Cluster
    from faultstream.experiments.safety.journal import remove, remove_left_behind
    from faultstream.injectors.kubernetes.injector import leftovers

    removals = [removal async for removal in remove_left_behind()]
    for namespace in namespaces:
        removals += [await remove(left) for left in await leftovers(Cluster(kubeconfig, context), namespace)]
    for removal in removals:
        line = (
            f"Not removed: {removal.what}: {removal.problem}"
            if removal.problem
            else f"Removed {removal.what}"
        )
        out.print(plain(line, "red" if removal.problem else ""), soft_wrap=True)
    if not removals:
        out.print("Nothing was left behind.")
    return 1 if any(removal.problem for removal in removals) else 0
