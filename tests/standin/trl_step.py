"""One real step of the TRL example on the CPU, in its own environment. It prints what happened, as JSON.

The model is too small to call a tool, so its completions are scripted. The rest is TRL's own work.
"""

import json
import sys

import torch
import train
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, chat_template_utils

name, questions, url = sys.argv[1:]
tokenizer, model = (
    AutoTokenizer.from_pretrained(name),
    AutoModelForCausalLM.from_pretrained(name, dtype="float32"),
)
tokenizer.chat_template = chat_template_utils.qwen2_5_chat_template  # its own has no tools
call = json.dumps({"name": "backfetch", "arguments": {"url": url}})
end = tokenizer.eos_token
cut_off = "Let me think about this for a while.\nProbability: 0.9"  # the longest, so it gets no padding
turns = [
    [f"<tool_call>\n{call}\n</tool_call>{end}"] * 3,
    [f"Probability: 0.9{end}", f"I will not say.{end}", cut_off],
]
prompts = []


def generate(input_ids, **options):
    prompts.extend(tokenizer.batch_decode(input_ids))
    replies = tokenizer(turns.pop(0), padding=True, padding_side="right", return_tensors="pt")["input_ids"]
    return torch.cat([input_ids, replies], dim=1)


model.generate = generate
config = GRPOConfig(
    output_dir="out",
    max_steps=1,
    num_generations=3,
    per_device_train_batch_size=3,
    max_completion_length=1024,
    learning_rate=1e-3,
    use_cpu=True,
    bf16=False,
    report_to="none",
    save_strategy="no",
    logging_steps=1,
)
before = model.model.norm.weight.detach().clone()
trainer = train.make_trainer(model, questions, config, processing_class=tokenizer)
trainer.train()
rewards = [each.episode.result()["reward"] for each in trainer.environments]
has_learnt = not torch.equal(before, model.model.norm.weight)
print(json.dumps({"rewards": rewards, "has_learnt": has_learnt, "prompts": prompts}))
