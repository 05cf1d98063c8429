package config

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

func (d document) checkQuarantine(p quarantine.Policy) error {
	const maxMoves = 60
	switch err := p.MaxNodes.Check(); {
	case err != nil:
		return d.at("quarantine", "maxNodes").errorf("%w", err)
	case p.Probation < time.Minute:
		return d.at("quarantine", "probation").errorf("the taint would flap: give 1m or more")
	case p.MaxProbation < p.Probation:
		return d.at("quarantine", "maxProbation").errorf("%s is less than probation: raise it", p.MaxProbation)
	case p.MovesPerMinute > maxMoves:
		return d.at("quarantine", "movesPerMinute").errorf("give %d or fewer", maxMoves)
	}
	return nil
}
