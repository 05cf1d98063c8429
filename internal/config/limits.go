package config

import (
	"bytes"
	"fmt"
	"regexp/syntax"

	"go.yaml.in/yaml/v3"

	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The limits on a config. Each one bounds the agent's memory, or the CPU that it spends on a log line.
const (
	// maxFileSize is a ConfigMap's own limit.
	maxFileSize  = 1 << 20
	maxTotalSize = 4 << 20
	maxValues    = 30_000
	maxKeys      = 100

	maxRules   = 200
	maxPattern = 4096
	maxLines   = 100
	// maxSteps limits the total size of the compiled patterns: see stepsOf. A stock node-problem-detector rule has
	// about 50 steps.
	maxSteps = 50_000
	// maxStepsOnEveryLine limits the patterns that have no literal text to search for first, and so run on every
	// line. It applies to each program's log separately.
	maxStepsOnEveryLine = 1000
)

// estimateValues returns an upper bound on the number of YAML values in content, without parsing it. The parser
// allocates far more than the size of its input for a list of short values.
func estimateValues(content []byte) (values int) {
	for _, separator := range []string{",", "[", "{", ": ", ":\n", ":\r", ":\t", "- ", "-\n", "-\r", "-\t", "? ", "?\n", "?\r", "?\t"} {
		values += bytes.Count(content, []byte(separator))
	}
	return values
}

// checkComplexity rejects a document that would be slow to decode. The decoder expands every alias, and
// compares every key of a mapping with every other. left is how many more values are allowed.
func checkComplexity(node *yaml.Node, left *int) error {
	if *left--; *left < 0 {
		return fmt.Errorf("line %d: with its aliases expanded the file is over the limit of %d keys and values", node.Line, maxValues)
	}
	if node.Alias != nil {
		return checkComplexity(node.Alias, left)
	}
	if node.Kind == yaml.MappingNode {
		if len(node.Content) > 2*maxKeys {
			return fmt.Errorf("line %d: %d keys are more than any section has", node.Line, len(node.Content)/2)
		}
		lines := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if first, repeated := lines[key.Value]; repeated {
				return fmt.Errorf("line %d: mapping key %q already defined at line %d", key.Line, key.Value, first)
			}
			lines[key.Value] = key.Line
		}
	}
	for _, child := range node.Content {
		if err := checkComplexity(child, left); err != nil {
			return err
		}
	}
	return nil
}

// A ruleBudget adds up the cost of the rules, so that a costly one is rejected before it is compiled.
type ruleBudget struct {
	steps int
	// everyLine holds the rules that run on every line, each with the steps that it takes per line.
	everyLine []everyLineRule
}

type everyLineRule struct {
	logmatch.Rule
	steps int
}

func (b *ruleBudget) add(parsed *syntax.Regexp, rule logmatch.Rule) error {
	if b.steps += stepsOf(parsed, true); b.steps > maxSteps {
		return fmt.Errorf("the patterns together are over the limit of %d steps (x{1000} is 1000 steps): use + or * instead of a long repeat",
			maxSteps)
	}
	if logmatch.HasWords(parsed) {
		return nil
	}
	b.everyLine = append(b.everyLine, everyLineRule{rule, stepsOf(parsed, false) * rule.Lines})
	onEveryLine := 0
	for _, other := range b.everyLine {
		if other.ReadsAs(rule) {
			onEveryLine += other.steps
		}
	}
	if onEveryLine > maxStepsOnEveryLine {
		return fmt.Errorf("the patterns without literal text would take %d steps on every line, over the limit of %d: "+
			"add %d literal characters in a row to this one, or lower its lines", onEveryLine, maxStepsOnEveryLine, logmatch.ShortestWord)
	}
	return nil
}

// stepsOf estimates the number of instructions that a pattern compiles to. With countRanges, a class such as
// \pL also counts for the memory that its many ranges take.
func stepsOf(re *syntax.Regexp, countRanges bool) int {
	const runesInAStep = 16
	steps := 0
	for _, part := range re.Sub {
		steps += stepsOf(part, countRanges)
	}
	switch {
	case re.Op == syntax.OpLiteral:
		return len(re.Rune)
	case re.Op == syntax.OpCharClass && countRanges:
		return 1 + len(re.Rune)/runesInAStep
	case re.Op == syntax.OpConcat:
		return steps
	case re.Op == syntax.OpRepeat:
		return max(re.Min, re.Max, 1)*steps + max(re.Max-re.Min, 0)
	default:
		return steps + max(1, len(re.Sub)-1)
	}
}
