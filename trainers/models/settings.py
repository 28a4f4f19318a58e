"""Each model's settings, with the paper's values as defaults. Reading them needs no torch."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Size = Annotated[int, Field(gt=0, le=4096)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
# The largest gradient norm; 0 turns clipping off.
Clip = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ModelSettings(BaseModel):
    """What the training loop reads: it runs Adam over shuffled batches."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    batch_size: Size
    learning_rate: Rate = 0.001
    clip_norm: Clip


class HardAttentionSettings(ModelSettings):
    batch_size: Size = 1
    clip_norm: Clip = 0.5
    cell: Literal["gru", "lstm"] = "gru"
    embedding_size: Size = 50
    # Per direction. The decoder's state is twice this.
    hidden_size: Size = 20
    action_embedding_size: Size = 40
    max_actions: Size = 75


class PointerGeneratorSettings(ModelSettings):
    batch_size: Size = 32
    clip_norm: Clip = 3.0
    embedding_size: Size = 100
    hidden_size: Size = 100
    dropout: Dropout = 0.5


class OpenNmtSettings(ModelSettings):
    batch_size: Size = 50
    clip_norm: Clip = 5.0
    embedding_size: Size = 60
    # Split between the encoder's two directions.
    hidden_size: Annotated[Size, Field(multiple_of=2)] = 300
    dropout: Dropout = 0.2


SETTINGS: dict[str, type[ModelSettings]] = {
    "hard-attention": HardAttentionSettings,
    "opennmt": OpenNmtSettings,
    "pointer-generator": PointerGeneratorSettings,
}
