import torch
from torch import nn


def mlp(n):
    return nn.Sequential(
        nn.Linear(17, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n)
    ).cuda()


actor, critic = mlp(6), mlp(1)
opt = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 3e-4)
for update in range(5):
    obs, act, returns = (
        torch.randn(14336, 17).cuda(),
        torch.randn(14336, 6).cuda(),
        torch.randn(14336).cuda(),
    )
    logp = -0.5 * (act - actor(obs)).pow(2).sum(-1)
    advantage = returns - critic(obs)
    loss = -(logp * advantage.detach()).mean() + 0.5 * advantage.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("update", update)
