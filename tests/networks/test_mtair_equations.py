"""MTAIR's Eqs. 1 to 6, reimplemented in NumPy, as docs/papers.md interprets them."""

import numpy as np
import pytest
import torch
from scipy.ndimage import zoom
from scipy.special import expit, softmax

from mtair import MTAIR, HybridBlock, PromptBlock, prompt_weights
from mtair.blocks import VisionStateSpace
from mtair.layers import ChannelAttention, DualInteraction
from tests.networks.reference import (
    assert_close,
    gelu,
    layer_norm,
    linear,
    randomise_parameters,
    relu,
    separable_conv,
    silu,
    to_channels_last,
    to_numpy,
)

WIDTH = 16
HEADS = 2
STATES = 3


def make_features():
    return torch.randn(2, WIDTH, 3, 4)


def compute_equation_1(module, x, context):
    """W (V softmax(K Q / β)), with Q and V as pixels by channels, and K the other way."""
    q, k, v = (
        separable_conv(layers, source).reshape(len(x), -1, HEADS, WIDTH // HEADS)
        for layers, source in ((module.query, x), (module.key, context), (module.value, context))
    )
    q, k = (t / np.linalg.norm(t, axis=1, keepdims=True) for t in (q, k))
    beta = 1 / to_numpy(module.temperature).ravel()
    out = np.empty_like(v)
    for i, head in np.ndindex(len(x), HEADS):
        scores = k[i, :, head].T @ q[i, :, head] / beta[head]
        out[i, :, head] = v[i, :, head] @ softmax(scores, axis=0)
    return linear(module.project, out.reshape(x.shape))


def compute_2d_ssm(module, u):
    height, width = u.shape[1:3]
    rows = list(np.ndindex(height, width))
    columns = [(y, x) for x, y in np.ndindex(width, height)]
    selected = linear(module.select, u).reshape(*u.shape[:3], 4, -1)
    out = u * to_numpy(module.skip)
    for k, order in enumerate([rows, columns, rows[::-1], columns[::-1]]):
        a = -np.exp(to_numpy(module.log_rate[k]))
        state = 0
        for y, x in order:
            low_rank, b, c = np.split(selected[:, y, x, k], [-2 * STATES, -STATES], axis=1)
            raw = low_rank @ to_numpy(module.step_weight[k]) + to_numpy(module.step_bias[k])
            delta = np.log1p(np.exp(raw))[:, None]
            state = np.exp(delta * a) * state + delta * b[:, :, None] * u[:, y, x, None]
            out[:, y, x] += (c[:, :, None] * state).sum(1)
    return out


def compute_equation_2(module, x):
    first = layer_norm(module.norm, compute_2d_ssm(module, silu(linear(module.expand, x))))
    return linear(module.project, first * silu(linear(module.gate, x)))


def compute_equation_3(module, channel, spatial):
    """Ends with the 1x1 convolution of the sum, which Eqs. 4 and 6 share."""
    w1, _, w2, _ = module.channel_gate
    w3, _, w4, _ = module.spatial_gate
    atten_c = expit(linear(w2, relu(linear(w1, channel.mean((1, 2), keepdims=True)))))
    atten_s = expit(linear(w4, relu(linear(w3, spatial))))
    assert (atten_c.shape[1:], atten_s.shape[3]) == ((1, 1, WIDTH), 1)
    return linear(module.merge, channel * atten_s + spatial * atten_c)


def compute_feed_forward(layers, x):
    norm, gdfn = layers
    normed = layer_norm(norm, x)
    gated = gelu(separable_conv(gdfn.gate, normed)) * separable_conv(gdfn.value, normed)
    return x + linear(gdfn.project, gated)


def compute_equation_5(module, x):
    w5, _, w6 = module.choose
    return softmax(expit(linear(w6, gelu(linear(w5, x.mean((1, 2)))))), axis=1)


def apply_prompts(module, x, weights):
    """Return X times each composite prompt, or X itself where an ablation has none."""
    channel = spatial = x
    if module.channel_codebooks is not None:
        channel = x * (weights @ to_numpy(module.channel_codebooks))[:, None, None]
    if module.spatial_codebooks is not None:
        mixed = np.einsum("bn,nhw->bhw", weights, to_numpy(module.spatial_codebooks))
        factors = np.divide(x.shape[:3], mixed.shape)
        spatial = x * zoom(mixed, factors, order=1, mode="nearest", grid_mode=True)[..., None]
    return channel, spatial


def compute_equation_6(module, x, weights):
    prompt = compute_equation_3(module.interaction, *apply_prompts(module, x, weights))
    return x + compute_equation_1(module.attention, x, prompt)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_equation_1_channel_attention(batch_size):
    module = randomise_parameters(ChannelAttention(WIDTH, HEADS))
    x = make_features()
    context = make_features()
    x = x[:batch_size]
    context = context[:batch_size]
    assert_close(
        module(x, context),
        compute_equation_1(module, to_channels_last(x), to_channels_last(context)),
    )


@pytest.mark.parametrize("grad_enabled", [True, False])
def test_equation_2_state_space_branch(grad_enabled):
    module = randomise_parameters(VisionStateSpace(2 * WIDTH, STATES))
    x = torch.randn(2, 2 * WIDTH, 3, 4)
    with torch.set_grad_enabled(grad_enabled):
        assert_close(module(x), compute_equation_2(module, to_channels_last(x)))


def test_equation_3_dual_interaction():
    module = randomise_parameters(DualInteraction(WIDTH))
    channel = make_features()
    spatial = make_features()
    assert_close(
        module(channel, spatial),
        compute_equation_3(module, to_channels_last(channel), to_channels_last(spatial)),
    )


@pytest.mark.parametrize("without", [None, "scan", "attention", "interaction"])
def test_equation_4_hybrid_block_and_table_5(without):
    block = randomise_parameters(
        HybridBlock(WIDTH, HEADS, STATES, without=[without] if without else [])
    )
    x = make_features()
    normed = layer_norm(block.norm, to_channels_last(x))
    channel = 0 if without == "attention" else compute_equation_1(block.attention, normed, normed)
    spatial = 0 if without == "scan" else compute_equation_2(block.state_space, normed)
    fused = (
        channel + spatial if without else compute_equation_3(block.interaction, channel, spatial)
    )
    assert_close(block(x), compute_feed_forward(block.feed_forward, to_channels_last(x) + fused))


@pytest.mark.parametrize("without", [None, "channel prompt", "spatial prompt"])
def test_equations_5_and_6_the_block_returns_the_logits_that_it_used(without):
    block = randomise_parameters(PromptBlock(WIDTH, 2, HEADS, [without] if without else []))
    x = make_features() + torch.randn(2, WIDTH, 1, 1)
    weights = compute_equation_5(block, to_channels_last(x))
    (adjusted, logits) = block(x)
    assert_close(prompt_weights(logits), weights)
    assert_close(adjusted, compute_equation_6(block, to_channels_last(x), weights))


def test_prompt_block_without_interaction_averages_its_streams():
    block = randomise_parameters(PromptBlock(WIDTH, 2, without=["prompt interaction"]))
    x = make_features()
    channel, spatial = apply_prompts(
        block, to_channels_last(x), compute_equation_5(block, to_channels_last(x))
    )
    assert_close(block(x)[0], (channel + spatial) / 2)


def test_steered_block_applies_equation_5_to_the_given_logits():
    block = randomise_parameters(PromptBlock(WIDTH, 2, HEADS, steered=True))
    x = make_features()
    logits = 3 * torch.randn(2, 5)
    weights = softmax(expit(to_numpy(logits)), axis=1)
    assert_close(block(x, logits)[0], compute_equation_6(block, to_channels_last(x), weights))


@pytest.mark.parametrize("refinement", [0, 1], ids=["bundled layout", "paper layout"])
def test_figure_1_prompt_blocks_apply_to_the_skips_and_the_latent(refinement):
    network = MTAIR(
        3, [8, 16], [1, 1], [1, 2], [2, 2], 2, 2.0, hybrid_levels=1, refinement=refinement
    )
    image = torch.rand(2, 3, 4, 6)
    top = network.encoders[0](network.stem(image))
    latent = network.prompts["1"](network.encoders[1](network.downs[0](top)))[0]
    joined = network.merges[0](torch.cat([network.ups[0](latent), network.prompts["0"](top)[0]], 1))
    expected = network.tail(network.refinement(network.decoders[0](joined)))
    assert_close(network(image).residuals[0], to_channels_last(expected))
    has_scan = [
        level[0].state_space is not None for level in (*network.encoders, *network.decoders)
    ]
    assert has_scan == [True, False, True]
