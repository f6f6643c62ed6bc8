// Simulated annealing changes only the order of the lines. Their best directions follow from it by dynamic
// programming, so one more lane in a block turns all the later ones round at no cost.
#include "navigation/sweep.h"

#include <array>
#include <numeric>
#include <random>

namespace navigation {
namespace {

constexpr int kNeighbours = 12;
constexpr double kCooling = 0.02;  // the last temperature over the first
constexpr float kNoWay = 1e7;

// The cost of driving from port to port. It is taken to be a straight line until a route relies on it.
class Links {
  public:
    Links(const BitGrid& grid, const SweepProblem& problem)
        : grid_(grid),
          problem_(problem),
          count_(problem.ports.size()),
          costs_(count_ * count_, -1),
          checked_(count_ * count_) {}

    float operator()(int a, int b) {
        float& cost = costs_[a * count_ + b];
        if (cost < 0) cost = along({problem_.ports[a].at, problem_.ports[b].at}, a, b);
        return cost;
    }

    // Returns whether the cost was right already.
    bool check(int a, int b) {
        if (checked_[a * count_ + b]) return true;
        checked_[a * count_ + b] = checked_[b * count_ + a] = true;
        const Point from = problem_.ports[a].at, to = problem_.ports[b].at;
        if (is_free(a, b) || grid_.visible(from, to)) return true;
        const Path way = any_angle(grid_, from, to);
        costs_[a * count_ + b] = costs_[b * count_ + a] = way.empty() ? kNoWay : along(way, a, b);
        return false;
    }

  private:
    bool is_free(int a, int b) const {
        const int port = std::max(a, b);
        return !problem_.returns && port >= 2 * int(problem_.lengths.size()) && port % 2;
    }

    static double turn(double from, double to) {
        const double angle = std::isnan(from + to) ? 0 : std::abs(std::remainder(to - from, 2 * M_PI));
        return angle + 2 * std::max(0.0, angle - M_PI / 2);  // a sharper corner cannot be cut
    }

    float along(const Path& way, int a, int b) const {
        if (is_free(a, b)) return 0;
        double heading = problem_.ports[a].heading, length = 0, turning = 0;
        for (size_t i = 1; i < way.size(); ++i) {
            const double step = distance(way[i - 1], way[i]);
            length += step;
            if (step < 1) continue;
            const double course = std::atan2(way[i].y - way[i - 1].y, way[i].x - way[i - 1].x);
            turning += turn(heading, course);
            heading = course;
        }
        turning += turn(heading, problem_.ports[b].heading + M_PI);
        // A robot that cannot pivot has to swing out where there is too little room for the turn.
        const double cramped =
            std::max(0.0, 2 * problem_.turn_radius * std::min(turning / M_PI, 1.0) - length);
        return length + problem_.per_radian * turning + M_PI * cramped;
    }

    const BitGrid& grid_;
    const SweepProblem& problem_;
    size_t count_;
    std::vector<float> costs_;
    std::vector<bool> checked_;
};

using Sides = std::array<double, 2>;  // a cost for each of a line's ports

struct Tour {
    Order lines, entries;
    std::vector<Sides> before;  // up to leaving each line by each port
    std::vector<Sides> after;   // from entering each line by each port
    double cost = 0;
};

class Search {
  public:
    Search(const BitGrid& grid, const SweepProblem& problem, uint64_t seed)
        : problem_(problem), links_(grid, problem), count_(problem.lengths.size()), random_(seed) {}

    std::vector<Order> run(std::vector<Order> orders, int moves, double temperature) {
        places_.assign(count_, {-1, 0});
        tours_.resize(orders.size());
        for (size_t robot = 0; robot < orders.size(); ++robot) adopt(robot, settled(robot, orders[robot]));
        add_the_rest();
        find_neighbours();
        std::vector<Tour> best = tours_;
        double least = total();
        for (int move = 0; move < moves && count_; ++move) {
            const double heat = temperature * std::pow(kCooling, double(move) / moves);
            if (!try_move(-heat * std::log((pick(1 << 20) + 1.0) / (1 << 20))) || total() >= least) continue;
            least = total();
            best = tours_;
        }
        for (size_t robot = 0; robot < orders.size(); ++robot) orders[robot] = best[robot].entries;
        return orders;
    }

  private:
    struct Place {
        int robot, index;
    };

    int pick(int count) { return random_() % count; }
    int start(int robot) const { return 2 * (count_ + robot); }
    int home(int robot) const { return start(robot) + 1; }

    // Between the sum and the longest, so that the robots end together and none drives far to no purpose.
    double total(int one = -1, double one_cost = 0, int other = -1, double other_cost = 0) const {
        double sum = 0;
        for (int robot = 0; robot < int(tours_.size()); ++robot) {
            const double cost = robot == one ? one_cost : robot == other ? other_cost : tours_[robot].cost;
            const double fourth = cost * cost * cost * cost;
            sum += fourth * fourth;
        }
        return tours_.size() * std::sqrt(std::sqrt(std::sqrt(sum / tours_.size())));
    }

    // The costs on leaving `line`, which is entered from one of two ports that were reached at these costs.
    Sides step(const Sides& costs, int first_port, int second_port, int line) {
        Sides next;
        for (int side : {0, 1}) {
            const int entry = 2 * line + 1 - side;
            next[side] = problem_.lengths[line] + std::min(costs[0] + links_(first_port, entry),
                                                           costs[1] + links_(second_port, entry));
        }
        return next;
    }

    Sides leaving(const Order& lines, int index, const Sides& costs, int previous, int terminal) {
        if (previous < 0 || previous >= int(lines.size()))
            return step({0, 0}, terminal, terminal, lines[index]);
        return step(costs, 2 * lines[previous], 2 * lines[previous] + 1, lines[index]);
    }

    // Of a new order for this robot. Only the part between an unchanged head and tail is worked out.
    double estimate(int robot, const Order& lines) {
        const Tour& old = tours_[robot];
        const int size = lines.size(), shared = std::min(lines.size(), old.lines.size());
        if (!size) return links_(start(robot), home(robot));
        int head = 0, tail = 0;
        while (head < shared - 1 && lines[head] == old.lines[head]) ++head;
        while (head + tail < shared - 1 && lines.rbegin()[tail] == old.lines.rbegin()[tail]) ++tail;
        Sides costs = head ? old.before[head - 1] : Sides{};
        for (int i = head; i < size - tail; ++i) costs = leaving(lines, i, costs, i - 1, start(robot));
        double least = INFINITY;
        for (int side : {0, 1})
            for (int next : {0, 1}) {
                const int port = tail ? 2 * lines[size - tail] + next : home(robot);
                const double rest = tail ? old.after[old.lines.size() - tail][next] : 0;
                least = std::min(least, costs[side] + links_(2 * lines[size - tail - 1] + side, port) + rest);
            }
        return least;
    }

    // With the best directions, and the true cost of every link that they use.
    Tour settled(int robot, const Order& lines) {
        const int size = lines.size();
        Tour tour{lines, Order(size), std::vector<Sides>(size), std::vector<Sides>(size)};
        for (bool right = false; !right;) {
            Sides costs{};
            for (int i = size - 1; i >= 0; --i)
                costs = tour.after[i] = leaving(lines, i, costs, i + 1, home(robot));
            int port = start(robot);
            right = true;
            tour.cost = 0;
            for (int i = 0; i < size; ++i) {
                const int first = 2 * lines[i];
                const Sides& rest = tour.after[i];
                const int entry = first + (links_(port, first + 1) + rest[1] < links_(port, first) + rest[0]);
                right &= links_.check(port, entry);
                tour.cost += links_(port, entry) + problem_.lengths[lines[i]];
                tour.entries[i] = entry;
                port = entry ^ 1;
            }
            right &= links_.check(port, home(robot));
            tour.cost += links_(port, home(robot));
        }
        Sides costs{};
        for (int i = 0; i < size; ++i) costs = tour.before[i] = leaving(lines, i, costs, i - 1, start(robot));
        return tour;
    }

    void adopt(int robot, Tour tour) {
        tours_[robot] = std::move(tour);
        for (int i = 0; i < int(tours_[robot].lines.size()); ++i)
            places_[tours_[robot].lines[i]] = {robot, i};
    }

    double apart(int line, int port) const {
        const Point at = problem_.ports[port].at;
        return std::min(distance(problem_.ports[2 * line].at, at),
                        distance(problem_.ports[2 * line + 1].at, at));
    }

    // The robot with the least to do takes the nearest line that nobody has, until none is left.
    void add_the_rest() {
        Order left;
        for (int line = 0; line < count_; ++line)
            if (places_[line].robot < 0) left.push_back(line);
        while (!left.empty()) {
            const auto cheaper = [](const Tour& a, const Tour& b) { return a.cost < b.cost; };
            const int robot = std::min_element(tours_.begin(), tours_.end(), cheaper) - tours_.begin();
            Order lines = tours_[robot].lines;
            const int port = lines.empty() ? start(robot) : tours_[robot].entries.back() ^ 1;
            const auto nearer = [&](int a, int b) { return apart(a, port) < apart(b, port); };
            const auto nearest = std::min_element(left.begin(), left.end(), nearer);
            lines.push_back(*nearest);
            left.erase(nearest);
            adopt(robot, settled(robot, lines));
        }
    }

    void find_neighbours() {
        Order lines(count_);
        std::iota(lines.begin(), lines.end(), 0);
        const int kept = std::min(count_, kNeighbours);
        std::vector<std::pair<double, int>> ranked(count_);
        for (int port = 0; port < 2 * count_; ++port) {
            for (int line : lines) ranked[line] = {apart(line, port), line};
            std::partial_sort(ranked.begin(), ranked.begin() + kept, ranked.end());
            neighbours_.emplace_back();
            for (int i = 0; i < kept; ++i) neighbours_.back().push_back(ranked[i].second);
        }
    }

    // Brings a line next to one of its neighbours, or to either end of any robot's tour.
    bool try_move(double allowance) {
        const int port = pick(2 * count_);
        const auto [one, i] = places_[port / 2];
        Place target = places_[neighbours_[port][pick(neighbours_[port].size())]];
        target.index += pick(2);
        if (!pick(16)) {
            target.robot = pick(tours_.size());
            target.index = pick(2) * tours_[target.robot].lines.size();
        }
        auto [other, j] = target;
        Order &a = drafts_[0], &b = one == other ? a : drafts_[1];
        a = tours_[one].lines;
        b = tours_[other].lines;
        const int kind = pick(4), cut = i + pick(2);
        if (kind == 0 && one == other) {
            std::reverse(a.begin() + std::min(cut, j), a.begin() + std::max(cut, j));
        } else if (kind == 0) {
            exchange_ends(a, cut, b, j);
        } else if (kind == 1 && j < int(b.size())) {
            std::swap(a[i], b[j]);
        } else {
            const int size = 1 + pick(pick(4) ? 3 : a.size());
            const int first = pick(2) ? i : std::max(0, i + 1 - size);
            const int after = std::min<int>(first + size, a.size());
            Order& moved = drafts_[2];
            moved.assign(a.begin() + first, a.begin() + after);
            if (pick(2)) std::reverse(moved.begin(), moved.end());
            a.erase(a.begin() + first, a.begin() + after);
            if (one == other && j > first) j = std::max(first, j - (after - first));
            b.insert(b.begin() + j, moved.begin(), moved.end());
        }
        if (a == tours_[one].lines) return false;
        const double limit = total() + allowance;
        if (total(one, estimate(one, a), other, one == other ? 0 : estimate(other, b)) >= limit) return false;
        Tour first = settled(one, a), second = one == other ? Tour() : settled(other, b);
        if (total(one, first.cost, other, second.cost) >= limit) return false;
        adopt(one, std::move(first));
        if (one != other) adopt(other, std::move(second));
        return true;
    }

    // Either the tails change places, or one tour gets both heads and the other both tails.
    void exchange_ends(Order& a, int i, Order& b, int j) {
        if (pick(2)) {
            std::reverse(b.begin(), b.end());
            j = b.size() - j;
        }
        Order& tail = drafts_[2];
        tail.assign(a.begin() + i, a.end());
        a.resize(i);
        a.insert(a.end(), b.begin() + j, b.end());
        b.resize(j);
        b.insert(b.end(), tail.begin(), tail.end());
    }

    const SweepProblem& problem_;
    Links links_;
    int count_;
    std::mt19937_64 random_;
    std::vector<Tour> tours_;
    std::vector<Place> places_;
    std::vector<Order> neighbours_;  // for each port, the nearest lines
    Order drafts_[3];
};

}  // namespace

std::vector<Order> share_lines(const BitGrid& grid, const SweepProblem& problem, std::vector<Order> orders,
                               int moves, double temperature, uint64_t seed) {
    return Search(grid, problem, seed).run(std::move(orders), moves, temperature);
}

}  // namespace navigation
