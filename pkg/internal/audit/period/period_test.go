package period

import (
	"fmt"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
)

func TestAPeriodOfMonthsIsNeverShorterThanTheCalendarMakesIt(t *testing.T) {
	for text, days := range map[string]int{"1mo": 31, "2mo": 62, "12mo": 366, "1y": 366, "7y": 2557, "84mo": 2557, "400d": 400, "0y": 0} {
		var parsed Period
		Check(t, parsed.Set(text))
		Equal(t, time.Duration(parsed), time.Duration(days)*day, text)
	}
	Equal(t, Period(2557*day).String(), "7y")
	for _, text := range []string{"", "7", "1.5y", "-1y", "101y", "65535y", "7 years", "10ms"} {
		Contains(t, fmt.Sprint(new(Period).Set(text)), "such as")
	}
}
