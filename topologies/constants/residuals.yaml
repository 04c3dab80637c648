version: 1
step_time: {all: {low: 0.8, high: 1.25}}
allocated: {all: {low: 0.95, high: 1.05}}
device: {all: {low: 0.95, high: 1.05}}
