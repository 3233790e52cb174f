from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, where its own contents do not say."""

    encoding: str = field(default="utf-8", metadata={"help": "Encoding of text files."})
    text_column: str | None = field(default=None, metadata={"help": "The text's column: a name, or a number from 1."})
    text_pair_column: str | None = field(
        default=None, metadata={"help": "The second text's column; 'none' for no pairs."}
    )
    label_column: str | None = field(default=None, metadata={"help": "The column of labels, tags or translations."})
    source_lang: str | None = field(default=None, metadata={"help": "To translate from: a file ending or a column."})
    target_lang: str | None = field(default=None, metadata={"help": "To translate into: a file ending or a column."})
    intent_column: str | None = field(default=None, metadata={"help": "The intent's column; 'none' to ignore it."})
    point_columns: str | None = field(default=None, metadata={"help": "A point's columns, such as east,north."})
    group_column: str | None = field(default=None, metadata={"help": "Tells instances, or ranked questions, apart."})
