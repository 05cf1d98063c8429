package canary

import (
	"context"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

type readSize struct {
	api  API
	size int
}

func (c *readSize) Do(ctx context.Context, _ func(remedy.Plan)) (err error) {
	c.size, err = c.api.FleetSize(ctx)
	return err
}

type createPod struct {
	api  API
	test evidence.Test
	uid  string
}

func (c *createPod) Do(ctx context.Context, _ func(remedy.Plan)) (err error) {
	c.uid, err = c.api.Create(ctx, c.test)
	return err
}

type deletePod struct {
	api   API
	uid   string
	force bool
}

func (c *deletePod) Do(ctx context.Context, _ func(remedy.Plan)) error {
	return c.api.Delete(ctx, c.uid, c.force)
}
