"""Running comparisons: check each server's answer, then time the servers in turn."""

import math
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks import load
from benchmarks.comparisons import Comparison
from benchmarks.servers import MCPZ, OURS, Server, on_the_other_core
from benchmarks.wire import Connection, WrongAnswer, decode
from tests.services import Postgres


@dataclass
class Outcome:
    comparison: Comparison
    timings: dict  # By contestant; ours is first.

    @property
    def ours(self):
        return self.timings[self.comparison.ours]

    @property
    def fastest_peer(self):
        return max(self.comparison.peers, key=lambda peer: self.timings[peer].rate)

    @property
    def ratio(self):
        return self.ours.rate / self.timings[self.fastest_peer].rate


def is_far_behind(peer, timings):
    """One run is enough of a peer that needs half as much CPU again as another."""
    firsts = {who: runs[0].cpu for who, runs in timings.items() if who.is_peer and runs}
    return peer in firsts and firsts[peer] > 1.5 * min(firsts.values())


class Race(ExitStack):
    def __init__(self, *, seconds, rounds, variables):
        super().__init__()
        self.seconds, self.rounds, self.variables = seconds, rounds, variables
        self.databases = {}
        self.tokens = {}
        self.servers = {}
        self.setup = None

    def __enter__(self):
        self.enter_context(on_the_other_core())
        self.callback(self.stop_servers)
        return self

    def database(self, comparison):
        """Return the URL of a filled database, which every server shares."""
        kind = comparison.database, comparison.is_deployed
        if kind not in self.databases:
            folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
            if comparison.database == "postgres":
                url = self.enter_context(Postgres()).url
            else:
                url = f"sqlite:///{folder}/db.sqlite3"
            variables = {"BENCH_DATABASE_URL": url, **comparison.variables}
            for package in (OURS, MCPZ):
                self.tokens[url, package.name] = path = folder / package.name
                path.write_text(package.output("benchmarks.host.prepare", variables=variables))
            self.databases[kind] = url
        return self.databases[kind]

    def stop_servers(self):
        while self.servers:
            self.servers.popitem()[1].stop()

    def start_servers(self, comparison, contestants):
        url = self.database(comparison)
        setup = {"BENCH_DATABASE_URL": url, **self.variables, **comparison.variables}
        if setup != self.setup:
            self.stop_servers()
            self.setup = setup
        for contestant in contestants:
            if contestant not in self.servers:
                self.servers[contestant] = Server(contestant, setup)
                self.servers[contestant].wait_until_ready()

    def checked_request(self, comparison, contestant):
        """Return the request to time, once the server has answered it rightly."""
        work = (contestant is comparison.ours and comparison.our_work) or comparison.work
        tokens = comparison.is_deployed and self.tokens[self.database(comparison), contestant.name]
        token = tokens and tokens.read_text().split()[0]
        url = self.servers[contestant].url
        with Connection(url, token=token, revision=comparison.revision) as connection:
            headers, body = connection.encode(work.method, work.params)
            latencies = []
            for _ in range(10):  # Also warms it up.
                response = connection.send_message(headers, body)
                work.check(*decode(response))
                latencies.append(response.elapsed.total_seconds())
        # Requests still open at the end go uncounted, so a slow server is given longer.
        enough = math.ceil(min(latencies) * load.CONNECTIONS * 20)
        seconds = max(self.seconds, min(enough, 4))
        right = {"marker": work.marker, "size": len(response.content)}
        if comparison.is_deployed:  # Long enough for every user to call, and to be audited.
            seconds, right["tokens"] = max(seconds, 3), tokens
        return {"headers": headers, "body": body, "seconds": seconds, **right}

    def run(self, comparison):
        contestants = [comparison.ours, *comparison.peers]
        self.start_servers(comparison, contestants)
        requests, timings = {}, {contestant: [] for contestant in contestants}
        try:
            for contestant in contestants:
                requests[contestant] = self.checked_request(comparison, contestant)
            # Taking turns spreads a slow spell of the machine over all of them.
            for contestant in contestants * self.rounds:
                if contestant.is_peer and is_far_behind(contestant, timings):
                    continue
                server, request = self.servers[contestant], requests[contestant]
                timings[contestant].append(load.run(server, **request))
        except WrongAnswer as error:
            raise WrongAnswer(f"{contestant}: {error}") from None
        return Outcome(comparison, {c: load.median(runs) for c, runs in timings.items()})
