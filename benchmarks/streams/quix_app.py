"""Our decoder and pipeline under Quix Streams, saving no state. Arguments: a broker and a topic prefix."""

import sys

from quixstreams import Application  # type: ignore[import-not-found]

from benchmarks.streams.workload import run_started
from faultstream.codec import Decoder, encode
from faultstream.events import Frame, Score
from faultstream.streams.pipeline import Pipeline


class Pipelines:
    def __init__(self) -> None:
        self._by_run: dict[str, Pipeline] = {}
        self._decoder = Decoder()

    def add_frame(self, message: bytes) -> list[bytes]:
        """Return the scores of the windows that this frame closes."""
        frame = self._decoder.decode(message)
        assert isinstance(frame, Frame)
        if frame.run not in self._by_run:
            self._by_run[frame.run] = Pipeline.start(run_started(frame.run))
        pipeline = self._by_run[frame.run]
        outputs = pipeline.push(frame)
        if job := pipeline.fit_job():
            outputs += pipeline.resume(job.run())
        return [encode(output) for output in outputs if isinstance(output, Score)]


def main(address: str, prefix: str) -> None:
    app = Application(
        address,
        consumer_group=prefix,
        auto_offset_reset="earliest",
        auto_create_topics=False,
        loglevel="WARNING",
    )
    frames = app.dataframe(app.topic(f"{prefix}.metrics", value_deserializer="bytes"))
    scores = app.topic(f"{prefix}.scores", value_serializer="bytes")
    frames.apply(Pipelines().add_frame, expand=True).to_topic(scores)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
