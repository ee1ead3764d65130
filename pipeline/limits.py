"""The largest inputs that are accepted. Each is far above what people bring, and past it the refusal is quick."""

FRAME_PIXELS = 8192 * 4608
"""A frame of 8K cinema."""
SAMPLE_BYTES = 8 << 30
"""All the frames sampled from one clip: 64 frames of 8K."""
TABLE_BYTES = 2 << 30
TEXT_FILE_BYTES = 16 << 20
"""One video's subtitles or transcript."""
QUESTION_CHARACTERS = 2_000
"""A question, an answer or a choice."""
TEXT_CHARACTERS = 100_000
"""A caption or a context, which is cut into sentences; a line given to `livlr roles`."""
CHOICES = 100
